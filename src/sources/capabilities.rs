//! What each kind of source can do. Nothing here has a default, so a new kind must state it all.

use ctxfs_core::health::SourceKind;

/// Known from the config alone, so a source that failed to load has them too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    /// It has a folder under `tools`. Any other source is found under `knowledge` alone.
    pub offers_actions: bool,
    pub documents: Documents,
    /// It may start programs on the host, and may keep a log of their stderr.
    pub runs_programs: bool,
}

/// Where the files under `knowledge/<source>` come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Documents {
    None,
    /// A folder of the host. They have twins, and search indexes them.
    LocalFiles,
    /// The same, but it is a copy of what a server has.
    Mirrored,
    /// Reading one calls an action, whose result is inspected as that of any call.
    FetchedByCalls,
    /// The source itself gets them from a server.
    Remote,
}

impl Capabilities {
    pub const fn of(kind: SourceKind) -> Self {
        match kind {
            SourceKind::OpenApi => Self {
                offers_actions: true,
                documents: Documents::FetchedByCalls,
                runs_programs: false,
            },
            SourceKind::GraphQl => {
                Self { offers_actions: true, documents: Documents::None, runs_programs: false }
            }
            SourceKind::Mcp => {
                Self { offers_actions: true, documents: Documents::Remote, runs_programs: true }
            }
            SourceKind::Commands => {
                Self { offers_actions: true, documents: Documents::None, runs_programs: true }
            }
            SourceKind::Folder => Self {
                offers_actions: false,
                documents: Documents::LocalFiles,
                runs_programs: false,
            },
            SourceKind::Git | SourceKind::Rclone | SourceKind::Web => {
                Self { offers_actions: false, documents: Documents::Mirrored, runs_programs: false }
            }
        }
    }

    /// The root of the mount under which grants name the source.
    pub const fn root(self) -> &'static str {
        if self.offers_actions { "tools" } else { "knowledge" }
    }

    pub const fn has_local_files(self) -> bool {
        matches!(self.documents, Documents::LocalFiles | Documents::Mirrored)
    }

    pub const fn is_mirror(self) -> bool {
        matches!(self.documents, Documents::Mirrored)
    }

    /// Whether a document goes before the `inspect` command when it is read. Only a declared
    /// reason exempts it.
    pub const fn needs_document_inspection(self) -> bool {
        !matches!(self.documents, Documents::LocalFiles | Documents::FetchedByCalls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_is_inspected_unless_its_source_says_why_not() {
        let is_inspected = |kind| Capabilities::of(kind).needs_document_inspection();
        assert!(is_inspected(SourceKind::Mcp) && is_inspected(SourceKind::Web));
        assert!(is_inspected(SourceKind::GraphQl), "it declares none, so any would be a surprise");
        assert!(!is_inspected(SourceKind::OpenApi));
        assert!(!is_inspected(SourceKind::Folder));
    }
}
