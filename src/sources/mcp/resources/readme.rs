//! `knowledge/<source>/README.md`

use rmcp::model::ResourceTemplate;

use crate::text;
use ctxfs_core::secret::Secrets;

const MAX_BYTES: usize = 4000;
const HOW_TO_FILL: &str = "\nThese are not listed. Read one by name, filling in the {variables}; \
    `{?a,b}` is an optional `?a=1&b=2`, and a slash in a value is `%2F`. Where a name turns out to \
    be a folder, its own content is `_self` inside it.\n\n";

/// `templates` come with their paths. It names no listed resource, since a view may hide some.
pub fn render(source: &str, templates: &[(String, String)]) -> String {
    let mut page = format!(
        "# knowledge/{source}\n\nAn MCP server's resources, each fetched when you open it. \
         Until then its size shows as 0.\n"
    );
    if templates.is_empty() {
        return page;
    }
    page.push_str(HOW_TO_FILL);
    let described: String =
        templates.iter().map(|(path, summary)| format!("- {path}: {summary}\n")).collect();
    if page.len() + described.len() <= MAX_BYTES {
        return page + &described;
    }
    // A template that is left out could be found nowhere else.
    page.extend(templates.iter().map(|(path, _)| format!("- {path}\n")));
    page
}

pub fn summary(template: &ResourceTemplate, secrets: &Secrets) -> String {
    let words = template.description.as_ref().or(template.title.as_ref()).unwrap_or(&template.name);
    // Masked first, as shortening could leave half a secret.
    text::one_line(&secrets.mask(words))
}
