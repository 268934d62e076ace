//! The kinds of record and their fields. `schemas/record.schema.json` is generated from these.

use Type::*;

pub type Names = &'static [&'static str];

/// Each kind, with the fields that it must have. Some kinds come in two forms.
pub const FORMS: &[(&str, &[Names])] = &[
    ("call", &[&["path", "args"]]),
    ("result", &[&["path", "call", "exit", "ms"], &["path", "call", "outcome"]]),
    ("create", &[&["path", "type"]]),
    ("write", &[&["path", "size"]]),
    ("attr", &[&["path"]]),
    ("rename", &[&["path", "from"]]),
    ("delete", &[&["path"]]),
    ("read", &[&["path"]]),
    ("denied", &[&["path", "reason"]]),
    ("approval", &[&["path", "id", "state"]]),
    ("restore", &[&["path"]]),
    ("purge", &[&["path"]]),
    ("archive", &[&["day", "records"]]),
    ("drop", &[&["sha256"]]),
    ("redact", &[&["blanked"]]),
    ("run", &[&["run", "event"]]),
    ("connect", &[&["host", "port", "method", "allowed"]]),
    ("config", &[&["sha256"]]),
    ("pack", &[&["path", "items", "budget", "tokens"]]),
    ("miss", &[&["what"]]),
    ("exec", &[&["line", "exit", "ms"], &["program", "args"]]),
    ("turn", &[&["method", "endpoint", "ms", "input_tokens", "output_tokens"]]),
];

pub const KINDS: [&str; FORMS.len()] = {
    let (mut kinds, mut at) = ([""; FORMS.len()], 0);
    while at < kinds.len() {
        kinds[at] = FORMS[at].0;
        at += 1;
    }
    kinds
};

/// A name, a type and a description. A name has the same type in every kind.
pub type Field = (&'static str, Type, &'static str);

pub enum Type {
    Text,
    Texts,
    /// One of these.
    Word(Names),
    Boolean,
    /// `true`, or left out.
    Mark,
    Count,
    Seq,
    ExitCode,
    Hash,
    Hex,
    Mode,
    Time,
    UtcTime,
    Day,
    Object,
    ObjectOrList,
    /// A list of objects, each with the `required` fields and exactly one of `one_of`.
    Entries {
        fields: &'static [Field],
        required: Names,
        one_of: Names,
    },
}

/// Every record has these.
pub const HEAD: &[Field] = &[
    ("seq", Seq, "From 1 for each agent, without gaps."),
    ("time", UtcTime, "When it was recorded."),
    ("agent", Text, "Whose history it is in."),
    ("kind", Word(&KINDS), "What happened."),
    ("prev", Hash, "Of the line before, without its newline. All zeros in the first."),
];

pub const FIELDS: &[Field] = &[
    ("run", Text, "The run that it belongs to."),
    ("path", Text, "From the root of the agent's view."),
    PATH_HEX,
    ("from", Text, "The path before a rename."),
    ("from_hex", Hex, "The exact bytes of a `from` that is not UTF-8."),
    ("exchange", Mark, "The rename swapped two names."),
    ("args", ObjectOrList, "A call's are an object, and a program's a list."),
    ("program", Text, "What a confined run started."),
    ("banned", Text, "The rule that kept the program from running."),
    ("cut", Mark, "Some of a program's arguments, or a part of a turn, is missing."),
    ("endpoint", Text, "Where a request to the model went."),
    ("status", Count, "The HTTP status of the reply."),
    ("input_tokens", Count, "As the model reported them."),
    ("output_tokens", Count, "As the model reported them."),
    ("request", Text, "The body of a request to the model."),
    ("reply", Text, "The body of the model's reply."),
    ("args_sha256", Hash, "Of all the arguments, if `args` could not hold them."),
    ("args_bytes", Count, "The size of what `args_sha256` covers."),
    ("args_kept", Mark, "A blob under `args_sha256` holds the arguments."),
    ("event", Word(&["start", "end"]), "Which end of a run this is."),
    ("command", Texts, "A run's program and its arguments."),
    ("options", Object, "A call's reserved flags, such as `all_pages`."),
    ("confirmed", Mark, "The call needed `--confirm`."),
    ("what", Word(&["path", "flag", "command"]), "What was not found."),
    ("name", Text, "The flag or command that was not found."),
    ("call", Seq, "The `seq` of the call."),
    ("exit", ExitCode, "The exit code."),
    ("outcome", Word(OUTCOMES), "How a run ended, or `unknown` for a call that was cut off."),
    ("task", Text, "What the run was given to do."),
    ("ms", Count, "How long it took, in milliseconds."),
    ("line", Text, "The line of shell that was run."),
    ("output", Text, "What it printed, if that is short text."),
    ("sha256", Hash, "Of the output, turn, blob or config that the record is about."),
    ("bytes", Count, "The size of what `sha256` covers."),
    ("kept", Mark, "A blob under `sha256` holds the content."),
    ("error", Text, "Why it failed."),
    ("type", Text, "What sort of file was made."),
    ("size", Count, "The file's size after the save."),
    ("appended", Count, "The bytes that an append added."),
    ("mode", Mode, "The file's permissions."),
    ("host", Text, "The host that a confined run asked for."),
    ("port", Count, "The port that it asked for."),
    ("method", Text, "The HTTP method."),
    ("allowed", Boolean, "Whether the connection was granted."),
    ("address", Text, "The address that was connected to."),
    ("model", Mark, "The request was for the agent's model."),
    ("operation", Text, "The file operation that was refused."),
    ("reason", Text, "Why it was refused."),
    ("id", Count, "The question's number."),
    ("state", Word(STATES), "What has become of the question."),
    ("text", Text, "What was asked."),
    ("version", Count, "The version that the save made."),
    ("from_version", Count, "The version that was restored."),
    ("at", Time, "The time that was restored to."),
    ("paths", Count, "How many paths were purged."),
    ("versions", Count, "How many versions were purged."),
    ("budget", Count, "The tokens that a pack could use."),
    ("tokens", Count, "The tokens that it used."),
    ("items", PACK_ITEMS, "What a pack held."),
    ("variables", Texts, "The names of those that a reload changed for the live views."),
    ("autoruns", Texts, "What a run made or changed that tools on the host run by themselves."),
    ("blanked", BLANKED, "The records of this chain, or the blobs, in which text was blanked."),
    ("day", Day, "The day that was archived."),
    ("records", Count, "How many records that day had."),
];

const PATH_HEX: Field = ("path_hex", Hex, "The exact bytes of a path that is not UTF-8.");
const OUTCOMES: Names =
    &["done", "failed", "timeout", "idle", "banned", "max_tokens", "unfinished", "unknown"];
const STATES: Names = &["asked", "approved", "denied", "answered", "withdrawn"];

const PACK_ITEMS: Type = Entries {
    fields: &[
        ("path", Text, "The file that the item is from."),
        PATH_HEX,
        ("line", Count, "Its first line."),
        ("last_line", Count, "Its last line."),
        ("version", Count, "The file's version."),
        ("sha256", Hash, "Of the item's text, if its file has no version."),
    ],
    required: &["path", "line", "last_line"],
    one_of: &["version", "sha256"],
};

const BLANKED: Type = Entries {
    fields: &[
        ("seq", Seq, "The record's. A blob has none."),
        ("sha256", Hash, "Of the record or blob as it was written."),
        ("blanked_sha256", Hash, "Of what it holds since."),
    ],
    required: &["blanked_sha256"],
    one_of: &["sha256"],
};
