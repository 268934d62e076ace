//! A piece as its difference from another. `schemas/store.sql` has the format.

/// Bytes are compared in blocks of this size.
const BLOCK_BYTES: usize = 64;
const NUMBER_BYTES: usize = size_of::<u32>();

/// What [`apply`] turns `base` into `wanted` with.
pub fn between(base: &[u8], wanted: &[u8]) -> Vec<u8> {
    let number = |value: usize| (value as u32).to_be_bytes();
    let block = |start: usize| start..wanted.len().min(start + BLOCK_BYTES);
    let differs = |start: &usize| base.get(block(*start)) != wanted.get(block(*start));
    let blocks_from = |start: usize| (start..wanted.len()).step_by(BLOCK_BYTES);
    let mut patch = number(wanted.len()).to_vec();
    let mut end = 0;
    while let Some(start) = blocks_from(end).find(differs) {
        end = blocks_from(start).find(|at| !differs(at)).unwrap_or(wanted.len());
        patch.extend([number(start), number(end - start)].as_flattened());
        patch.extend(&wanted[start..end]);
    }
    patch
}

/// `None` if the patch is damaged.
pub fn apply(mut base: Vec<u8>, mut patch: &[u8]) -> Option<Vec<u8>> {
    let number = |patch: &mut &[u8]| {
        Some(u32::from_be_bytes(patch.split_off(..NUMBER_BYTES)?.try_into().ok()?) as usize)
    };
    base.resize(number(&mut patch).filter(|length| *length as u64 <= crate::CHUNK_BYTES)?, 0);
    while !patch.is_empty() {
        let start = number(&mut patch)?;
        let length = number(&mut patch)?;
        base.get_mut(start..start + length)?.copy_from_slice(patch.split_off(..length)?);
    }
    Some(base)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_gives_back_what_it_was_made_from_and_costs_what_differs() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..500 {
            let mut base = vec![0; random.usize(..=9000)];
            random.fill(&mut base);
            let mut wanted = base.clone();
            let grown = random.usize(..200);
            wanted.resize(random.usize(..=base.len()) + grown, 7);
            let changes = random.usize(..5).min(wanted.len());
            for _ in 0..changes {
                let at = random.usize(..wanted.len());
                wanted[at] ^= 1;
            }
            let patch = between(&base, &wanted);
            assert!(patch.len() <= 4 + grown + (changes + 1) * (BLOCK_BYTES + 8));
            assert_eq!(apply(base, &patch), Some(wanted));
        }
    }

    #[test]
    fn a_damaged_patch_gives_nothing() {
        let patch = between(b"abc", b"xyz");
        assert_eq!(apply(b"abc".to_vec(), &patch[..patch.len() - 1]), None);
        assert_eq!(apply(b"abc".to_vec(), &[0xff; 4]), None);
    }
}
