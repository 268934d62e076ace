//! One embedding, in memory and on disk.

/// A unit vector at a byte a dimension, which changes a cosine by less than 0.01.
pub struct Vector {
    scale: f32,
    values: Box<[i8]>,
}

impl Vector {
    pub fn new(exact: &[f32]) -> Self {
        let scale = exact.iter().fold(f32::MIN_POSITIVE, |most, x| most.max(x.abs())) / 127.0;
        Self { scale, values: exact.iter().map(|x| (x / scale).round() as i8).collect() }
    }

    /// With `share` of the others' mean added.
    pub fn towards(&self, others: &[&Self], share: f32) -> Self {
        let mut sum = vec![0.0; self.values.len()];
        let others = others.iter().map(|other| (*other, share / others.len() as f32));
        for (vector, weight) in others.chain([(self, 1.0)]) {
            for (sum, &value) in sum.iter_mut().zip(&vector.values) {
                *sum += weight * vector.scale * f32::from(value);
            }
        }
        let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        Self::new(&sum.iter().map(|x| x / length).collect::<Vec<_>>())
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: this processor has just been seen to have the feature.
            return unsafe { self.cosine_with_avx2(other) };
        }
        self.cosine_anywhere(other)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn cosine_with_avx2(&self, other: &Self) -> f32 {
        self.cosine_anywhere(other)
    }

    /// The compiler turns this into the widest vector instructions that its caller allows.
    #[inline(always)]
    fn cosine_anywhere(&self, other: &Self) -> f32 {
        let mut sum = 0;
        for (&a, &b) in self.values.iter().zip(&other.values) {
            sum += i32::from(a) * i32::from(b);
        }
        sum as f32 * self.scale * other.scale
    }

    /// The hash (8 bytes), the scale (an `f32`), a byte for each dimension, and a CRC-32 of those.
    /// All are little-endian.
    pub fn record(&self, gist: u64) -> Vec<u8> {
        let mut record = [&gist.to_le_bytes()[..], &self.scale.to_le_bytes()].concat();
        record.extend(self.values.iter().map(|&value| value as u8));
        record.extend(crc32fast::hash(&record).to_le_bytes());
        record
    }

    pub fn record_bytes(dimensions: usize) -> usize {
        dimensions + 16
    }

    pub fn from_record(record: &[u8]) -> Option<(u64, Self)> {
        let (body, sum) = record.split_last_chunk()?;
        let (gist, rest) = body.split_first_chunk()?;
        let (scale, values) = rest.split_first_chunk()?;
        let values = values.iter().map(|&value| value as i8).collect();
        (crc32fast::hash(body) == u32::from_le_bytes(*sum)).then(|| {
            (u64::from_le_bytes(*gist), Self { scale: f32::from_le_bytes(*scale), values })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(seed: u64) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(seed);
        let values: Vec<_> = (0..384).map(|_| random.f32().powi(3) - 0.1).collect();
        let length = values.iter().map(|x| x * x).sum::<f32>().sqrt();
        values.iter().map(|x| x / length).collect()
    }

    #[test]
    fn a_byte_a_dimension_keeps_the_cosine() {
        for seed in 0..50 {
            let a = unit(seed);
            let b = unit(seed + 100);
            let exact: f32 = a.iter().zip(&b).map(|(a, b)| a * b).sum();
            assert!((Vector::new(&a).cosine(&Vector::new(&b)) - exact).abs() < 0.01);
        }
    }
}
