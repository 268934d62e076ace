//! Versions that their paths no longer hold.

use std::path::Path;
use std::sync::Arc;

use super::text::{origin, read};
use crate::trees::versions::file_of;
use ctxfs_core::error::Result;
use ctxfs_core::secret::Secrets;
use ctxfs_search::{Content, Corpus, ListedDocument, Listing, Origin};
use ctxfs_store::{Store, Version};

pub struct Past {
    pub store: Arc<Store>,
    /// Who reads them.
    pub agent: Arc<str>,
    pub secrets: Secrets,
    /// No two have one path.
    pub versions: Vec<Version>,
}

impl Corpus for Past {
    fn has_news(&self) -> bool {
        false
    }

    fn list(&self, whole: bool) -> Result<Vec<Listing>> {
        let listed = |(version, stamp): (&Version, u64)| ListedDocument {
            name: version.path.as_path().into(),
            piece: 0,
            stamp,
            written: version.saved,
        };
        let documents = self.versions.iter().zip(0..).map(listed).collect();
        Ok(Vec::from_iter(whole.then(|| Listing { top: Path::new("").into(), documents })))
    }

    fn read(&self, document: &ListedDocument) -> Result<Content> {
        let version = &self.versions[document.stamp as usize];
        let file = file_of(self.store.clone(), self.agent.clone(), &version.path, version.clone());
        let (mut content, start) = read(&file, &version.path, false, &self.secrets)?;
        let credit = self.store.credit_of(version.content)?;
        let (written, author) = credit
            .map_or_else(|| (version.saved, version.agent.clone()), |it| (it.written, it.author));
        let origin = origin(&version.path, written, Some(author), &version.basis, &start);
        content.annotations.origin =
            Some(Origin { version: Some(version.number), ..origin }.into());
        Ok(content)
    }
}
