//! Memory's versions, as a person lists, reads and restores them.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use super::Service;
use super::inspect::{MAX_SHOWN_BYTES, excerpt};
use super::loading::Patience;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::policy::OPERATOR;
use ctxfs_protocol::{Excerpt, FileVersion, ListVersions, ReadVersion, RestoreVersion};
use ctxfs_store::Wanted;
use ctxfs_vfs::view::{Versions, View};

const MAX_LISTED: usize = 1000;

impl Service {
    pub async fn list_versions(
        self: &Arc<Self>,
        ListVersions { path }: ListVersions,
    ) -> Result<Vec<FileVersion>> {
        self.as_operator(move |view| {
            let mut versions = match Versions(view).list(path.as_ref()) {
                Err(error) if error.is_not_found() => Vec::new(),
                listed => listed?,
            };
            versions.retain(|it| {
                it.kind != Kind::Folder && (it.path == Path::new(&path) || it.ended.is_some())
            });
            versions.sort_by_key(|it| Reverse((it.ended.is_none(), it.ended, it.number)));
            let described = versions.into_iter().take(MAX_LISTED).map(|it| FileVersion {
                path: it.path.to_string_lossy().into_owned(),
                number: it.number,
                kind: it.kind.name().to_owned(),
                size: it.content.size,
                saved: it.saved.try_into().unwrap_or_default(),
                ended: it.ended.and_then(|time| time.try_into().ok()),
                marks: it.marks.all(),
                agent: it.agent,
                run: it.run,
            });
            Ok(described.collect())
        })
        .await
    }

    pub async fn read_version(
        self: &Arc<Self>,
        ReadVersion { path, number }: ReadVersion,
    ) -> Result<Excerpt> {
        self.as_operator(move |view| {
            let (space, within) = Versions(view).locate(path.as_ref())?;
            let store = view.store();
            let version = store.version(&space, &within, number)?;
            let version = version
                .ok_or_else(|| Error::new(libc::ENOENT, format!("version {number} is not kept")))?;
            if version.kind == Kind::Symlink {
                let text = format!(
                    "symlink to {}\n",
                    store.symlink_target(version.content.inode)?.display()
                );
                return Ok(excerpt(text.as_bytes(), view.secrets()));
            }
            let _pin = store.pin_version(view.agent(), version.content)?;
            let mut bytes = vec![0; version.content.size.min(MAX_SHOWN_BYTES as u64 + 1) as usize];
            store.read(version.content, 0, &mut bytes)?;
            Ok(excerpt(&bytes, view.secrets()))
        })
        .await
    }

    pub async fn restore_version(self: &Arc<Self>, request: RestoreVersion) -> Result<()> {
        let RestoreVersion { path, number, by } = request;
        self.as_operator(move |view| {
            Versions(view)
                .restore(path.as_ref(), Wanted::Number(number), false, Some(&by))
                .map(drop)
        })
        .await
    }

    async fn as_operator<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&View) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let view = self.view_for_person(None, OPERATOR, Patience::None).await?;
        self.blocking(move |_| work(&view)).await
    }
}
