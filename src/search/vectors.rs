//! The embedding of each gist, by the gist's hash, so that no text is embedded twice.
//!
//! On disk is one file, named after the model. It is a run of [`Vector::record`]s.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, Hasher};
use std::io::{BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard};

use super::directory::make_folder;
use super::vector::Vector;
use crate::models::{Cores, Embedder};
use ctxfs_core::error::Result;

pub type Table = HashMap<u64, Vector, BuildHasherDefault<AlreadyHashed>>;

/// Every search looks up each of its passages, and the keys are hashes already.
#[derive(Default)]
pub struct AlreadyHashed(u64);

impl Hasher for AlreadyHashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(*bytes.first_chunk().unwrap_or(&[0; 8]));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

pub struct Vectors {
    folder: PathBuf,
    loaded: RwLock<Option<Loaded>>,
    /// Held from choosing what to embed until that is on disk, so that a purge cannot miss it.
    writing: Mutex<()>,
}

struct Loaded {
    model: u64,
    table: Table,
}

impl Vectors {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, loaded: RwLock::default(), writing: Mutex::default() }
    }

    pub fn table(&self, embedder: &Embedder) -> MappedRwLockReadGuard<'_, Table> {
        let model = embedder.identity();
        loop {
            let found = RwLockReadGuard::try_map(self.loaded.read(), |loaded| {
                loaded.as_ref().filter(|loaded| loaded.model == model).map(|loaded| &loaded.table)
            });
            match found {
                Ok(table) => return table,
                Err(other) => drop(other),
            }
            let mut loaded = self.loaded.write();
            if loaded.as_ref().is_none_or(|loaded| loaded.model != model) {
                let table = self.load(model, embedder.dimensions());
                *loaded = Some(Loaded { model, table });
            }
        }
    }

    pub fn len(&self) -> usize {
        self.loaded.read().as_ref().map_or(0, |loaded| loaded.table.len())
    }

    fn path(&self, model: u64) -> PathBuf {
        self.folder.join(format!("{model:016x}"))
    }

    /// What cannot be read is embedded again.
    fn load(&self, model: u64, dimensions: usize) -> Table {
        let mut table = Table::default();
        let mut record = vec![0; Vector::record_bytes(dimensions)];
        let mut is_whole = true;
        let Ok(file) = File::open(self.path(model)) else { return table };
        let size = file.metadata().map_or(0, |file| file.len());
        let mut file = BufReader::new(file);
        while file.read_exact(&mut record).is_ok() {
            match Vector::from_record(&record) {
                Some((gist, vector)) => _ = table.insert(gist, vector),
                None => is_whole = false,
            }
        }
        if (!is_whole || size % record.len() as u64 != 0)
            && let Err(error) = rewrite(&self.path(model), &table)
        {
            tracing::warn!("cannot mend the file of embeddings: {error}");
        }
        table
    }

    /// Embeds the gists that `choose` gives, and says whether there were any.
    pub fn add(
        &self,
        embedder: &Embedder,
        cores: Cores,
        choose: impl FnOnce(&Table) -> Vec<(u64, String)>,
    ) -> Result<bool> {
        let _writing = self.writing.lock();
        let gists = choose(&self.table(embedder));
        if gists.is_empty() {
            return Ok(false);
        }
        let texts: Vec<_> = gists.iter().map(|(_, text)| text.as_str()).collect();
        let vectors = embedder.embed_passages(&texts, cores)?;
        let new: Vec<_> =
            gists.iter().zip(&vectors).map(|(it, v)| (it.0, Vector::new(v))).collect();
        let records: Vec<_> = new.iter().flat_map(|(gist, vector)| vector.record(*gist)).collect();
        let model = embedder.identity();
        if let Some(loaded) = self.loaded.write().as_mut().filter(|loaded| loaded.model == model) {
            loaded.table.extend(new);
        }
        match File::options().append(true).open(self.path(model)) {
            Ok(mut file) => file.write_all(&records)?,
            Err(_) => self.save()?,
        }
        Ok(true)
    }

    /// Drops all other vectors, and those of other models.
    pub fn keep_only(&self, gists: impl FnOnce() -> HashSet<u64>) -> Result<()> {
        let _writing = self.writing.lock();
        if let Some(loaded) = &mut *self.loaded.write() {
            let gists = gists();
            loaded.table.retain(|gist, _| gists.contains(gist));
        }
        self.save()
    }

    /// Makes what is in memory all that is on disk.
    fn save(&self) -> Result<()> {
        let loaded = self.loaded.read();
        let kept = loaded.as_ref().map(|loaded| (self.path(loaded.model), &loaded.table));
        if let Some((path, table)) = &kept {
            make_folder(&self.folder)?;
            rewrite(path, table)?;
        }
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries?,
        };
        for entry in entries {
            let path = entry?.path();
            if kept.as_ref().is_none_or(|(kept, _)| *kept != path) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn rewrite(path: &Path, table: &Table) -> Result<()> {
    let draft = path.with_extension("new");
    let mut file = BufWriter::new(File::create(&draft)?);
    table.iter().try_for_each(|(gist, vector)| file.write_all(&vector.record(*gist)))?;
    file.flush()?;
    Ok(fs::rename(draft, path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_costs_only_the_records_that_it_touches() {
        let folder = tempfile::tempdir().unwrap();
        let vectors = Vectors::new(folder.path().into());
        let mut bytes: Vec<_> = (0..4).flat_map(|n| Vector::new(&[0.05; 384]).record(n)).collect();
        bytes[500] ^= 1;
        fs::write(vectors.path(7), &bytes[..1500]).unwrap();
        let kept: HashSet<_> = vectors.load(7, 384).into_keys().collect();
        assert_eq!(kept, [0, 2].into());
        assert_eq!(fs::metadata(vectors.path(7)).unwrap().len(), 800);
    }
}
