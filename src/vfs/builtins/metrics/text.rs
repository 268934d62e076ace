//! Prometheus's text format: <https://prometheus.io/docs/instrumenting/exposition_formats/>.

use std::fmt::Display;

#[derive(Default)]
pub struct Text {
    pub lines: String,
    /// The metric that the next samples belong to.
    name: &'static str,
}

pub type Labels<'a> = &'a [(&'a str, &'a dyn Display)];

impl Text {
    pub fn begin(&mut self, kind: &str, name: &'static str, help: &str) -> &mut Self {
        self.name = name;
        self.lines += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self
    }

    pub fn sample(&mut self, labels: Labels, value: impl Display) {
        self.part("", labels, value);
    }

    /// One of a histogram's series.
    pub fn part(&mut self, suffix: &str, labels: Labels, value: impl Display) {
        let pairs: Vec<_> =
            labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escaped(text))).collect();
        let labels =
            if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        self.lines += &format!("{}{suffix}{labels} {value}\n", self.name);
    }
}

fn escaped(text: impl Display) -> String {
    text.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
