//! `.ctxfs/`: the runner, and the files through which it calls.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::UNIX_EPOCH;

use super::View;
use crate::call;
use crate::trees::generated::{Contents, Layout, folder, page};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, Cache, Entry, Kind, Node, NodeId, NodeRef, OpenMode, Opened};
use ctxfs_runner as runner;

const CALLS: &str = ".ctxfs/call";
/// How far a call's output may run ahead of its reader.
const BUFFER_BYTES: usize = 256 << 10;

pub fn root(view: Weak<View>) -> NodeRef {
    let layout: Layout = vec![
        ("runner", Kind::File, page(".ctxfs/runner", 0o555, || runner::BINARY)),
        ("call", Kind::Folder, folder(CALLS, Calls(view))),
    ];
    folder(".ctxfs", layout)
}

pub fn is_call(path: &Path) -> bool {
    path.starts_with(".ctxfs") && path.parent() == Some(Path::new(CALLS))
}

/// Every name exists here and none is listed.
struct Calls(Weak<View>);

impl Contents for Calls {
    fn entries(&self) -> Result<Vec<Entry>> {
        Ok(Vec::new())
    }

    fn child(&self, name: &str) -> Result<Option<NodeRef>> {
        Ok(Some(Arc::new(Channel { view: self.0.clone(), id: NodeId::of((CALLS, name)) })))
    }
}

/// An inode of its own for each call, as the kernel lets one blocked write stall a whole inode.
struct Channel {
    view: Weak<View>,
    id: NodeId,
}

impl Node for Channel {
    fn id(&self) -> NodeId {
        self.id
    }

    fn attr(&self) -> Result<Attr> {
        Ok(Attr {
            mode: 0o600,
            communal: true,
            cache: Cache::Never,
            ..Attr::read_only_file(0, UNIX_EPOCH)
        })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        // With one direction missing, the call could only wait for ever.
        if !(mode.read && mode.write) {
            return Err(Error::invalid("open a call's file for both reading and writing"));
        }
        let view = self.view.upgrade().ok_or(Error::not_found())?;
        let (ours, theirs) = tokio::io::duplex(BUFFER_BYTES);
        view.services.runtime.clone().spawn(async move {
            let _busy = view.run_state.busy();
            call::serve(view.caller.clone(), ours).await
        });
        Ok(Opened::Stream(theirs))
    }
}
