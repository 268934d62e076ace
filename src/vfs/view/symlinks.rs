//! The reader's kernel follows a symlink with the reader's rights. So one that another agent wrote
//! is served only if it stays inside its space, which is judged anew at every use.

use std::any::Any;
use std::path::{Component, PathBuf};

use super::files::MAX_SYMLINKS;
use super::{PathNode, View};
use crate::trees::stored::Stored;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_store::SpaceName;

impl PathNode {
    pub fn stored(&self) -> Option<&Stored> {
        (&*self.node as &dyn Any).downcast_ref()
    }
}

impl View {
    pub fn read_link(&self, place: &PathNode) -> Result<PathBuf> {
        self.admit(&place.path)?;
        let target = place.node.read_link()?;
        if let Some(link) = place.stored()
            && !link.is_own_link()?
        {
            // After a move, `..` starts elsewhere. This answer has the kernel look again.
            if !self.resolve(&place.path).is_ok_and(|now| now.node.id() == place.node.id()) {
                return Err(Error::plain(libc::ESTALE));
            }
            self.attempt("follow", &place.path, || self.follow(place, link.space(), &mut 0))?;
        }
        self.observer.mark(place.node.marks()?, &place.path);
        Ok(target)
    }

    /// Where a link leads, if anywhere. It and every link on its way must climb first and then only
    /// descend, since `name/..` can be anywhere once `name` is a link.
    fn follow(
        &self,
        link: &PathNode,
        space: &SpaceName,
        hops: &mut usize,
    ) -> Result<Option<PathNode>> {
        *hops += 1;
        if *hops > MAX_SYMLINKS {
            return Err(Error::plain(libc::ELOOP));
        }
        let root = space.path_for(&self.actor.agent);
        let target = link.node.read_link()?;
        let (mut folder, steps) = if target.is_absolute() {
            (&*root, target.strip_prefix(self.path.join(&root)).map_err(|_| leads_out())?)
        } else {
            (link.path.parent().ok_or_else(leads_out)?, &*target)
        };
        let mut names = Vec::new();
        for step in steps.components() {
            match step {
                Component::CurDir => {}
                Component::Normal(name) => names.push(name),
                // The kernel does not say by which of several names it came.
                _ if !names.is_empty() || folder == root || link.node.attr()?.links > 1 => {
                    return Err(leads_out());
                }
                _ => folder = folder.parent().ok_or_else(leads_out)?,
            }
        }
        let mut place = self.resolve(folder)?;
        for name in names {
            place = match self.lookup(&place, name) {
                Err(error) if matches!(error.errno, libc::ENOENT | libc::ENOTDIR) => {
                    return Ok(None);
                }
                found => found?,
            };
            if place.stored().is_none_or(|node| node.space() != space) {
                return Err(leads_out());
            }
            if place.node.attr()?.kind == Kind::Symlink {
                let Some(end) = self.follow(&place, space, hops)? else { return Ok(None) };
                place = end;
            }
        }
        Ok(Some(place))
    }
}

fn leads_out() -> Error {
    Error::denied(
        "another agent wrote or moved this symlink, and it may lead out of its space; replace it \
         with a relative one that stays inside, with `..` only at its start",
    )
}
