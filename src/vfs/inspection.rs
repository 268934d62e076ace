//! What the operator's `inspect` command is asked about, and what it says.

/// The most that is held back for one verdict.
pub(crate) const MAX_MIB: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// What the action at this path printed.
    Action(&'a str),
    /// A file that the action at this path wants to save in the pad.
    File(&'a str),
    /// What the action at this path wants to ask a person. The agent's history would show it.
    Question(&'a str),
    Resource(&'a str),
    /// What this line of bash printed.
    Line(&'a str),
}

impl<'a> Subject<'a> {
    pub fn kind_and_name(self) -> (&'static str, &'a str) {
        match self {
            Self::Action(path) => ("action", path),
            Self::File(path) => ("file", path),
            Self::Question(path) => ("question", path),
            Self::Resource(path) => ("resource", path),
            Self::Line(line) => ("line", line),
        }
    }
}

/// Its text is one masked, printable line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Inspection {
    Pass,
    Annotate(String),
    Withhold(String),
}

impl Inspection {
    pub fn too_large() -> Self {
        Self::Withhold(format!("it is over {MAX_MIB} MiB, too large to inspect; ask for less"))
    }
}
