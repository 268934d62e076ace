//! `token`

use clap::Subcommand;
use serde_json::json;

use super::flags::Format;
use super::output;
use super::terminal::{client, person};
use ctxfs_core::error::Result;
use ctxfs_core::token::{Token, hash, random_secret};
use ctxfs_protocol::{CreateToken, ListTokens, Project, RevokeToken};

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Print a new token, once
    Create {
        /// The agent that it stands for; `operator` also opens the console, the API and the metrics
        #[arg(long, value_name = "NAME")]
        agent: String,
        /// Its name, which the history gives as who decided [default: the agent's, and some digits]
        #[arg(long, value_parser = token_name)]
        name: Option<String>,
    },
    /// List the tokens' names and agents
    List {
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
    /// End a token, with its sessions
    Revoke { name: String },
}

pub fn token(project: &Project, command: TokenCommand) -> Result<()> {
    let client = client(project);
    match command {
        TokenCommand::Create { agent, name } => {
            project.load()?.policy(&agent)?;
            let text = format!("ctxfs_{}", random_secret()?);
            let hash = hash(&text);
            let name = name.unwrap_or_else(|| format!("{agent}-{}", &hash[..6]));
            let made = format!("made the token {name}, for {agent}; it is not shown again");
            client.request(CreateToken { name, agent, hash, by: person() })?;
            output::complain(made);
            output::line(text)
        }
        TokenCommand::List { format: Format::Json } => {
            output::json(&json!(client.request(ListTokens)?))
        }
        TokenCommand::List { format: Format::Text } => {
            let tokens = client.request(ListTokens)?;
            if tokens.is_empty() {
                output::complain("there is no token; `ctxfs token create --agent NAME` makes one");
                return Ok(());
            }
            let rows = tokens
                .into_iter()
                .map(|Token { name, agent, created }| [name, agent, created.to_string()]);
            output::table(
                &[["NAME", "AGENT", "CREATED"].map(String::from)]
                    .into_iter()
                    .chain(rows)
                    .collect::<Vec<_>>(),
            )
        }
        TokenCommand::Revoke { name } => client.request(RevokeToken { name, by: person() }),
    }
}

fn token_name(text: &str) -> Result<String, &'static str> {
    if text == "link" {
        return Err(
            "the history gives that name to what is decided through a link; choose another",
        );
    }
    let is_plain = |c: char| c.is_alphanumeric() || "-_.@".contains(c);
    let fits = (1..64).contains(&text.len()) && text.chars().all(is_plain);
    fits.then(|| text.to_owned()).ok_or("give up to 63 letters, digits and `-_.@`")
}
