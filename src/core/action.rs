//! What a source offers and the call path runs: actions, their calls, and how calls end.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use crate::approval::{Question, Verdict};
use crate::error::{Cause, Error};
use crate::policy::Terms;
use crate::record::hex;
use crate::upload::Upload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(inline)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Read,
    Write,
    Destructive,
}

impl Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Destructive => "destructive",
        })
    }
}

/// The file `tools/<source>/[<group>/]<name>`. Only what a listing needs is worked out up front.
pub struct Action {
    pub source: Arc<str>,
    pub group: Option<String>,
    pub name: String,
    /// The name that it would have if no other action wanted that.
    pub unsuffixed: String,
    /// One line of plain text.
    pub summary: String,
    /// What the source itself calls it, such as `GET /bats`.
    pub origin: String,
    pub effect: Effect,
    /// How long a call may take, unless it says `--call-timeout`.
    pub timeout: Duration,
    pub operation: Arc<dyn Operation>,
    pub interface: OnceLock<Interface>,
}

impl Action {
    /// The same file, with something else behind it.
    pub fn with_operation(&self, operation: impl Operation + 'static) -> Arc<Self> {
        Arc::new(Self {
            source: self.source.clone(),
            group: self.group.clone(),
            name: self.name.clone(),
            unsuffixed: self.unsuffixed.clone(),
            summary: self.summary.clone(),
            origin: self.origin.clone(),
            effect: self.effect,
            timeout: self.timeout,
            operation: Arc::new(operation),
            interface: OnceLock::new(),
        })
    }

    /// `[<group>/]<name>`
    pub fn path_in_source(&self) -> String {
        match &self.group {
            Some(group) => format!("{group}/{}", self.name),
            None => self.name.clone(),
        }
    }

    /// Relative to the mount's root.
    pub fn path(&self) -> String {
        format!("tools/{}/{}", self.source, self.path_in_source())
    }

    /// Restrictions cover this too, so that a vendor's new action frees no old one from them.
    pub fn unsuffixed_path(&self) -> String {
        let path = self.path();
        format!("{}{}", &path[..path.len() - self.name.len()], self.unsuffixed)
    }

    pub fn needs_confirm(&self) -> bool {
        self.effect == Effect::Destructive
            || self.operation.narrows().is_some_and(|(_, terms)| terms.confirm)
    }

    /// A call as the history may know it.
    pub fn recordable(&self, call: &Call) -> Call {
        let mut args = call.args.clone();
        for name in self.operation.private_arguments() {
            if let Some(Value::String(text)) = args.get_mut(*name) {
                *text = format!("sha256:{}", hex(&Sha256::digest(&*text)));
            }
        }
        Call { options: call.options.clone(), ..Call::new(call.agent.clone(), args) }
    }

    pub fn interface(&self) -> &Interface {
        self.interface.get_or_init(|| self.operation.interface())
    }
}

/// In an input schema, the arguments that a call may lack but nearly always needs: the required
/// fields of a body that is itself optional.
pub const NEEDED_KEYWORD: &str = "x-needed";

#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// Plain text or Markdown, without HTML.
    pub description: String,
    /// Self-contained JSON Schema 2020-12 for the flat object of arguments. It has
    /// `"type": "object"` and names every known argument under `properties`. Any `$ref` points
    /// into its own `$defs`.
    pub input: Value,
    /// The same for the result; `{}` when nothing is known.
    pub output: Value,
    /// What the description demands in error, and `input` therefore does not.
    pub flaws: Vec<String>,
    /// The call path's compiled form of `input`. Leave it at its default.
    pub validator: OnceLock<Arc<dyn Any + Send + Sync>>,
}

/// What `ACTION --schema` prints, and the action's file under `.schema` holds.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "A ctxfs action"))]
pub struct Description<'a> {
    /// The name of the action's file.
    pub name: &'a str,
    /// What it does, as plain text or Markdown.
    pub description: &'a str,
    /// What its source calls it, such as `GET /bats`.
    pub origin: &'a str,
    /// What a call may do. A destructive one needs `--confirm`.
    pub effect: Effect,
    /// A self-contained JSON Schema 2020-12 for the object of arguments.
    #[cfg_attr(test, schemars(extend("type" = "object")))]
    pub input: &'a Value,
    /// The same for the result, to two levels of properties. Each cut has `"x-truncated": true`.
    #[cfg_attr(test, schemars(extend("type" = ["object", "boolean"])))]
    pub output: &'a Value,
}

/// A source's side of an action.
pub trait Operation: Send + Sync {
    /// Runs when the action is first looked at. It never touches the network.
    fn interface(&self) -> Interface;

    /// Where a policy has put an action under terms: the source's own action, and the terms.
    fn narrows(&self) -> Option<(&Action, &Terms)> {
        None
    }

    /// Set if it has one of its own, in place of its source's.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// The reserved flags that it takes, besides those of every action.
    fn options(&self) -> Vec<CallOption> {
        Vec::new()
    }

    /// The options that leave their name to an argument that has it, since calls that were written
    /// before the option existed mean the argument.
    fn yielding_options(&self) -> Vec<CallOption> {
        vec![CallOption::ShowHeaders, CallOption::Structured]
    }

    /// Whether `--all-pages` may set this argument, whatever its name suggests.
    fn pages_by(&self, _argument: &str) -> bool {
        false
    }

    /// The options that are known to be of use here, and so worth their bytes in the help. Each
    /// comes with the values to offer for it, if there is a list of them.
    fn advertised_options(&self) -> Vec<(CallOption, Vec<&str>)> {
        self.options().into_iter().map(|option| (option, Vec::new())).collect()
    }

    /// Whether a file for this argument is sent as it is, rather than read as text.
    fn takes_upload(&self, _argument: &str, _options: &Options) -> bool {
        false
    }

    /// Whether this argument is the path of a caller's file, which is uploaded. The runner hands
    /// over no file for an action that it does not know to be such a one.
    fn names_file(&self, _argument: &str) -> bool {
        false
    }

    /// Whether the call's body is one piece of text or bytes, whose fields cannot be seen.
    fn has_raw_body(&self, _call: &Call) -> bool {
        false
    }

    /// Whether all it does is wait for a person, whose answer outlasts the call's timeout.
    fn is_question(&self) -> bool {
        false
    }

    /// The arguments that the history holds by hash alone, because they become content that the
    /// operator must be able to purge.
    fn private_arguments(&self) -> &[&str] {
        &[]
    }

    /// Whether the history holds its output by hash alone, because it quotes such content.
    fn has_private_output(&self) -> bool {
        false
    }

    /// What `prepare` would refuse in a call whose arguments do not fit the input schema, so
    /// that the caller hears of everything at once.
    fn problems(&self, _call: &Call) -> Vec<String> {
        Vec::new()
    }

    /// Builds the request for arguments that fit the input schema. It sends nothing.
    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure>;
}

pub struct Call {
    pub agent: Arc<str>,
    pub args: Map<String, Value>,
    pub options: Options,
    pub uploads: Uploads,
}

/// Each under its label, which stands for it in the arguments.
pub type Uploads = HashMap<String, Upload>;

impl Call {
    pub fn new(agent: Arc<str>, args: Map<String, Value>) -> Self {
        Self { agent, args, options: Options::default(), uploads: Uploads::new() }
    }
}

/// A reserved flag that only some operations take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallOption {
    AllPages,
    Accept,
    ContentType,
    IdempotencyKey,
    Select,
    ShowHeaders,
    Structured,
}

/// What a call says with the flags in [`Operation::options`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_pages: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub show_headers: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub structured: bool,
}

#[async_trait]
pub trait Request: Send {
    /// What `--dry-run` shows. The call path masks the secrets in it.
    fn preview(&self) -> String;

    /// What `--dry-run` prints, which may take work to find out.
    async fn dry_run(self: Box<Self>) -> Result<String, Failure> {
        Ok(self.preview())
    }

    /// Sends the request and streams its result. The call path drops this future to cancel it.
    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure>;
}

/// The caller's stdout and stderr. A write waits while the caller is behind.
#[async_trait]
pub trait Output: Send {
    async fn stdout(&mut self, bytes: &[u8]);
    async fn stderr(&mut self, bytes: &[u8]);

    /// Says that a long transfer is getting on, which starts the source's timeout anew.
    fn progress(&mut self) {}

    /// Notes the HTTP status of an answer, for the history. The last one counts.
    fn status(&mut self, _status: u16) {}

    /// Comes before each page but the first, which counts towards the caller's limits as a call.
    async fn next_page(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Says on stderr that the result is only a part of what there is.
    async fn partial(&mut self, line: &str);

    /// For text that is about to be cut short, after which a secret would not be recognised.
    fn masked(&self, text: &str) -> String;

    /// Shows a line about the call's progress, if the caller's stderr is a terminal.
    async fn report(&mut self, line: &str);

    /// Keeps bytes that are no text in the caller's pad, and gives the absolute path. `name`
    /// ends the file's name, and is made safe.
    async fn save(&mut self, name: &str, bytes: &[u8]) -> Result<PathBuf, Failure>;

    /// Waits for a person, for ten minutes at most. The call's timeout waits too.
    async fn ask(&mut self, question: Question) -> Verdict;

    /// Where the view appears to the caller.
    fn mount_path(&self) -> &Path;
}

/// The exit codes of a call that did not succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The tool said that it failed.
    Failed = 1,
    /// Bad arguments; nothing was sent.
    BadArguments = 2,
    /// Needs `--confirm`, or was refused; nothing was sent.
    Refused = 3,
    /// The source is unreachable or timed out.
    Unreachable = 4,
    /// A person has not decided yet.
    Waiting = 5,
    /// The call was made, but its result is kept back: by the `inspect` command, or for a secret.
    Withheld = 6,
}

impl Exit {
    pub fn from_code(code: u8) -> Option<Self> {
        use Exit::*;
        let all = [Failed, BadArguments, Refused, Unreachable, Waiting, Withheld];
        all.into_iter().find(|exit| *exit as u8 == code)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub exit: Exit,
    /// For stderr. With [`Exit::Unreachable`] it says whether the call may have taken effect.
    pub message: String,
    /// The HTTP status that the source answered with, if it did.
    pub status: Option<u16>,
    /// Set by a source that knows that the request never left.
    pub is_unsent: bool,
    pub cause: Option<Cause>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into(), status: None, is_unsent: false, cause: None }
    }

    /// `why` is a sentence without its full stop.
    pub fn unsent(exit: Exit, why: impl Display) -> Self {
        Self { is_unsent: true, ..Self::new(exit, format!("{why}. Nothing was sent.")) }
    }

    /// Takes over the cause of the error that led to it.
    pub fn caused_by(self, error: &Error) -> Self {
        Self { cause: error.cause(), ..self }
    }

    pub fn still_waiting() -> Self {
        let message = "still waiting for a person; nothing was sent. The request stays queued: \
            repeat the identical call to collect the answer.";
        Self::new(Exit::Waiting, message)
    }

    pub fn with_status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }
}

/// What to tell a caller whose call got no answer.
pub fn repeat_advice(is_read: bool) -> &'static str {
    if is_read {
        "The call only reads, so it is safe to repeat."
    } else {
        "The call may have taken effect; check before you repeat it."
    }
}

/// For a request that is no call, such as one that loads a source.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let error = Self::io(failure.message);
        match failure.cause {
            Some(cause) => error.because(cause),
            None => error,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.errno {
            libc::EINVAL | libc::ENAMETOOLONG => Exit::BadArguments,
            libc::EACCES | libc::EPERM => Exit::Refused,
            _ => Exit::Failed,
        };
        Self::new(exit, error.to_string())
    }
}
