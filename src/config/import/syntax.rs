//! How each client writes a variable. What a client does not expand stays as it is written.

use super::client::Client;

pub enum Piece<'a> {
    Text(&'a str),
    Variable {
        name: &'a str,
        default: Option<&'a str>,
    },
    Input(&'a str),
    Home,
    Workspace,
    WorkspaceName,
    /// Known only to a running editor, as `${command:ID}` is.
    EditorOnly(&'a str),
}

pub fn pieces(client: Client, mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once('$') {
        let (piece, rest) = expansion(client, after).unwrap_or((Piece::Text("$"), after));
        pieces.extend([Piece::Text(before), piece]);
        text = rest;
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// What a `$` before `text` stands for, and the text after that.
fn expansion(client: Client, text: &str) -> Option<(Piece<'_>, &str)> {
    if client == Client::Gemini && !text.starts_with('{') {
        let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
        return Some((shell_style(name)?, rest));
    }
    let (inside, rest) = text.strip_prefix('{')?.split_once('}')?;
    let piece = match client {
        Client::ClaudeDesktop | Client::Codex => return None,
        Client::Cursor | Client::VsCode => editor_style(inside)?,
        Client::ClaudeCode | Client::Gemini => match shell_style(inside)? {
            Piece::Variable { name: "CLAUDE_PROJECT_DIR", .. } => Piece::Workspace,
            piece => piece,
        },
    };
    Some((piece, rest))
}

fn shell_style(inside: &str) -> Option<Piece<'_>> {
    let (name, default) = inside.split_once(":-").map_or((inside, None), |(n, d)| (n, Some(d)));
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_in_name);
    is_name.then_some(Piece::Variable { name, default })
}

fn editor_style(inside: &str) -> Option<Piece<'_>> {
    Some(match inside.split_once(':').unwrap_or((inside, "")) {
        ("env", name) => shell_style(name)?,
        ("input", id) => Piece::Input(id),
        ("userHome", "") => Piece::Home,
        ("workspaceFolder" | "workspaceRoot" | "cwd", "") => Piece::Workspace,
        ("workspaceFolderBasename", "") => Piece::WorkspaceName,
        ("pathSeparator" | "/", "") => Piece::Text("/"),
        ("command" | "config" | "workspaceFolder" | "file" | "fileDirname" | "execPath", _) => {
            Piece::EditorOnly(inside)
        }
        _ => return None,
    })
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
