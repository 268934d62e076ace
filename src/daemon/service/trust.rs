//! A person clears marks.

use std::path::Path;
use std::sync::Arc;

use super::Service;
use super::loading::Patience;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::policy::Access;
use ctxfs_protocol::{TrustFile, TrustLines};
use ctxfs_store::{Actor, SpaceName, Trust};
use ctxfs_vfs::view::Versions;

impl Service {
    pub async fn trust_file(self: &Arc<Self>, request: TrustFile) -> Result<Vec<(String, Marks)>> {
        let TrustFile { agent, path, version, recursive, marks, by } = request;
        let view = self.view_for_person(None, &agent, Patience::None).await?;
        self.blocking(move |_| {
            let store = view.store();
            let place = view.resolve(view.relative(path.as_ref())?).context(|| &path)?;
            let (space, within) = match place.path.strip_prefix("pad") {
                Ok(within) => (store.space(SpaceName::Pad(view.agent().clone()))?, within.into()),
                Err(_) if place.path.starts_with("memory") => Versions(&view).locate(&place.path)?,
                Err(_) => {
                    let why = "only memory and the pad have marks; for tools and knowledge, set `trusted` in the config";
                    return Err(Error::invalid(why));
                }
            };
            let shown = |within: &Path| Versions(&view).path_of(&space, within);
            let is_visible = |within: &Path| view.policy().access(&shown(within)) >= Access::Read;
            let what = Trust { path: &within, version, is_recursive: recursive, marks, by: &by, is_visible: &is_visible };
            let files = store.trust(&Actor::outside_views(&agent), &space, &what).context(|| &path)?;
            Ok(files.into_iter().map(|(path, had)| (shown(&path).to_string_lossy().into_owned(), had)).collect())
        })
        .await
    }

    pub async fn trust_lines(
        self: &Arc<Self>,
        TrustLines { agent, by }: TrustLines,
    ) -> Result<Marks> {
        self.config().policy(&agent)?;
        self.with_store(move |store| store.trust_lines(&agent, &by)).await
    }
}
