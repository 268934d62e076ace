//! Documents have their text beside them.

use std::fs;

use serde_json::Value;

use crate::support::errno::{EACCES, ENOENT};
use crate::support::http::{Reply, Server};
use crate::support::{Project, View, eventually};

const CONFIG: &str = "knowledge.docs.dir = 'docs'\n";

/// A page for each text. An empty one is a picture, as in a scan.
fn pdf(pages: &[&str]) -> String {
    let stream = |about: &str, data: &str| {
        format!("<< {about} /Length {} >>\nstream\n{data}\nendstream", data.len())
    };
    let kids: Vec<_> = (0..pages.len()).map(|page| format!("{} 0 R", 6 + 2 * page)).collect();
    let picture = "/Subtype /Image /Width 2 /Height 2 /ColorSpace /DeviceGray /BitsPerComponent 8";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{}] /Count {} >>", kids.join(" "), pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
        stream(picture, "abcd"),
        // A lock, which counts only once the trailer names it.
        format!("<< /Filter /Standard /V 1 /R 2 /P -4 /O <{0}> /U <{0}> >>", "ab".repeat(32)),
    ];
    for text in pages {
        let (resources, content) = match *text {
            "" => ("/XObject << /I 4 0 R >>", "q 612 0 0 792 0 0 cm /I Do Q".to_owned()),
            _ => ("/Font << /F 3 0 R >>", format!("BT /F 12 Tf 72 500 Td ({text}) Tj ET")),
        };
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << {resources} >> \
             /Contents {} 0 R >>",
            objects.len() + 2
        ));
        objects.push(stream("", &content));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = "0000000000 65535 f \n".to_owned();
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let count = objects.len() + 1;
    let start = file.len();
    let trailer = format!("trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n");
    format!("{file}xref\n0 {count}\n{table}{trailer}")
}

fn write_docx(project: &Project, path: &str, text: &str) {
    let script = r#"import sys, zipfile
kinds = "http://schemas.openxmlformats.org"
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as docx:
    docx.writestr("_rels/.rels", f"""<Relationships xmlns="{kinds}/package/2006/relationships">
        <Relationship Id="r" Target="word/document.xml"
        Type="{kinds}/officeDocument/2006/relationships/officeDocument"/></Relationships>""")
    docx.writestr("word/document.xml", f"""<w:document xmlns:w="{kinds}/wordprocessingml/2006/main">
        <w:body><w:p><w:r><w:t>{sys.argv[2]}</w:t></w:r></w:p></w:body></w:document>""")"#;
    project.sh(&format!("python3 -c '{script}' '{path}' '{text}'")).ok();
}

fn unconverted(view: &View) -> Vec<(String, String)> {
    let sources = view.sh("cat state/sources.json").json();
    assert_eq!(sources[0]["state"], "ok");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let files = sources[0]["unconverted"].as_array().into_iter().flatten();
    files.map(|file| (text(&file["path"]), text(&file["cause"]))).collect()
}

#[test]
fn grep_finds_the_text_straight_after_mount() {
    let page = "<style>p { color: red }</style><script>var hidden</script><h1>Terms</h1>\
                <p>A&nbsp;refund of max_amount <img alt=logo src='data:image/png;base64,AAAA'>";
    let project = Project::new(CONFIG)
        .file("docs/Report.PDF", &pdf(&["A refund takes ten days."]))
        .file("docs/cover.pdf", &pdf(&["", "A refund follows the scanned cover."]))
        .file("docs/sub/terms.htm", page)
        .file("docs/own.html", "<p>A refund")
        .file("docs/own.html.md", "written by hand\n");
    write_docx(&project, "docs/my letter.docx", "A refund for the café, order_id 7");
    let view = project.mount();
    view.sh("cd knowledge/docs; grep -rl --include '*.md' 'A refund' | sort")
        .prints("Report.PDF.md\ncover.pdf.md\nmy letter.docx.md\nsub/terms.htm.md\n");
    view.sh("cd knowledge/docs; cat sub/terms.htm.md my*.md own*.md").prints(
        "# Terms\n\nA refund of max_amount ![logo]()\nA refund for the café, order_id 7\n\
         written by hand\n",
    );
    view.sh("cat knowledge/docs/cover.pdf.md")
        .stdout_has("<!-- Incomplete: these pages are pictures");
    view.sh("cd knowledge/docs; test $(stat -c %s Report.PDF.md) = $(cat Report.PDF.md | wc -c)")
        .ok();
    view.sh("echo > knowledge/docs/Report.PDF.md").exits(1).stderr_has(EACCES);
    let named = unconverted(&view);
    assert!(named.len() == 1 && named[0].0.ends_with("cover.pdf"), "{named:?}");
}

#[test]
fn cat_needs_no_mount() {
    let project = Project::new(CONFIG).file("docs/a.html", "<p>alpha");
    project.ctxfs("cat knowledge/docs/a.html.md").prints("alpha\n");
}

#[test]
fn a_page_is_read_in_its_encoding() {
    let project = Project::new(CONFIG).file("docs/stale.html", "<meta charset=latin1>café");
    let wide = "\u{feff}<meta charset=koi8-r>naïve".encode_utf16().flat_map(u16::to_le_bytes);
    let japanese = b"<META content='text/html; charset=Shift_JIS'>\x93\xFA\x96\x7B";
    fs::write(project.path("docs/bare.html"), b"<p>\x805 caf\xE9").unwrap();
    fs::write(project.path("docs/japanese.html"), japanese).unwrap();
    fs::write(project.path("docs/wide.html"), wide.collect::<Vec<_>>()).unwrap();
    project.mount().sh("cat knowledge/docs/*.md").prints("€5 café\n日本\ncafé\nnaïve\n");
}

#[test]
fn a_twin_follows_its_original() {
    let project = Project::new(CONFIG).file("docs/a.html", "one");
    let view = project.mount();
    let texts = || view.sh("cd knowledge/docs; grep -r --include '*.md' . | sort").stdout;
    assert_eq!(texts(), "a.html.md:one\n");
    for (change, expected) in [
        ("echo ' two' >> a.html", "a.html.md:one two\n"),
        ("echo three > new; mv new a.html", "a.html.md:three\n"),
        ("echo real > a.html.md", "a.html.md:real\n"),
        ("rm a.html.md", "a.html.md:three\n"),
        ("mkdir sub; mv a.html sub/b.html", "sub/b.html.md:three\n"),
        ("mv sub ../away", ""),
    ] {
        project.sh(&format!("cd docs; {change}")).ok();
        eventually(change, || texts() == expected);
    }
    eventually("no text is kept", || project.sh("ls data/twins/docs").ok().stdout.is_empty());
}

#[test]
fn a_restart_converts_only_what_changed() {
    let project = Project::new(CONFIG)
        .file("docs/same.html", "same")
        .file("docs/edited.html", "before")
        .file("docs/gone.html", "gone");
    project.mount().sh("cat knowledge/docs/*.md").prints("before\ngone\nsame\n");
    let kept =
        || project.sh("stat -c '%i %y' $(grep -lx same data/twins/docs/*)").ok().stdout.clone();
    let before = kept();
    project.sh("ctxfs stop; rm docs/gone.html; echo after > docs/edited.html").ok();
    project.mount().sh("cat knowledge/docs/*.md").prints("after\nsame\n");
    assert_eq!(kept(), before);
    eventually("old text is dropped", || {
        project.sh("grep -rxE 'gone|before' data/twins").code == 1
    });
    project.sh(": > ctxfs.toml; ctxfs reload; ls data/twins").ok().never_mentions("docs");
}

#[test]
fn what_cannot_be_converted_is_named_and_stops_nothing() {
    let locked = pdf(&["Secret"]).replace("/Root", "/Encrypt 5 0 R /ID [<01> <01>] /Root");
    let config = "[agents.a]\nread = ['knowledge']\nhide = ['knowledge/docs/scan.pdf']";
    let project = Project::new(&format!("{CONFIG}{config}"))
        .file("docs/broken.docx", "PK, and no more")
        .file("docs/broken.pdf", "%PDF-1.4 and no more")
        .file("docs/good.html", "needle")
        .file("docs/locked.pdf", &locked)
        .file("docs/scan.pdf", &pdf(&[""]));
    project.sh("truncate -s 300M docs/huge.pdf").ok();
    let view = project.mount();
    let agent = project.mount_as("a");
    view.sh("grep -r --exclude huge.pdf -h needle knowledge")
        .prints("needle\nneedle\n")
        .no_stderr();
    let expected = [
        ("broken.docx", "damaged"),
        ("broken.pdf", "damaged"),
        ("huge.pdf", "too large"),
        ("locked.pdf", "encrypted"),
        ("scan.pdf", "no text"),
    ];
    let named = unconverted(&view);
    assert_eq!(named.len(), expected.len(), "{named:?}");
    for ((path, cause), (name, why)) in named.iter().zip(expected) {
        assert!(*path == format!("knowledge/docs/{name}") && cause.contains(why), "{named:?}");
        view.sh(&format!("cat {path}.md")).stdout_has(why);
    }
    assert_eq!(unconverted(&agent), named[..4]);
    fs::write(project.path("docs/broken.pdf"), pdf(&["It is mended now."])).unwrap();
    eventually("it is read", || view.sh("grep mended knowledge/docs/broken.pdf.md").code == 0);
    assert_eq!(unconverted(&view).len(), 4);
}

#[test]
fn a_page_that_crashes_the_converter_costs_only_itself() {
    let project = Project::new(CONFIG)
        .file("docs/deep.html", &"<span>".repeat(100_000))
        .file("docs/good.html", "needle");
    let view = project.mount();
    view.sh("grep -rh --include '*.md' needle knowledge").prints("needle\n").no_stderr();
    let named = unconverted(&view);
    assert!(named.len() == 1 && named[0].0.ends_with("deep.html"), "{named:?}");
}

#[test]
fn a_twin_is_visible_when_its_original_is() {
    let agents = "[agents]
        kind = { read = ['knowledge'], hide = ['**/*.pdf'] }
        file = { read = ['knowledge'], hide = ['knowledge/docs/b.html'] }
        only = { read = ['knowledge/docs/a.pdf', 'knowledge/docs/c.html'] }
        text = { read = ['knowledge/**/*.md'] }";
    let project = Project::new(&format!("{CONFIG}{agents}"))
        .file("docs/a.pdf", &pdf(&["Alpha is the first letter."]))
        .file("docs/b.html", "beta")
        .file("docs/c.html", "gamma")
        .file("docs/c.html.md", "a real file, with grants of its own");
    for (agent, visible) in [
        ("kind", "b.html b.html.md c.html c.html.md"),
        ("file", "a.pdf a.pdf.md c.html c.html.md"),
        ("only", "a.pdf a.pdf.md c.html"),
        ("text", "c.html.md"),
    ] {
        let view = project.mount_as(agent);
        view.sh("ls knowledge/docs | xargs").prints(&format!("{visible}\n"));
        for name in ["a.pdf.md", "b.html.md", "c.html.md"] {
            let read = view.sh(&format!("grep . knowledge/docs/{name}"));
            if visible.contains(name) {
                read.ok();
            } else {
                read.exits(2).stderr_has(ENOENT);
            }
        }
    }
}

#[test]
fn the_first_search_finds_twins_but_not_their_originals_or_excuses() {
    let project = Project::new("knowledge.docs.dir = 'docs'")
        .file("docs/report.pdf", &pdf(&["A walrus was converted."]))
        .file("docs/page.html", "<p>One more walrus.</p>")
        .file("docs/broken.pdf", "walrus");
    let found =
        "tools/ctx/search 'walrus converted' --in knowledge | grep -o '[^/]*:[0-9]:' | sort";
    project.mount().sh(found).ok().prints("page.html.md:1:\nreport.pdf.md:3:\n");
}

#[test]
fn tar_gets_the_text_straight_after_mount() {
    let project = Project::new(CONFIG).file("docs/a.html", "alpha").file("docs/b.html", "beta");
    project
        .mount()
        .sh("tar c knowledge/docs | tar xO --wildcards '*.md' | sort")
        .prints("alpha\nbeta\n");
}

#[test]
fn slow_documents_hold_up_neither_a_listing_nor_a_small_one() {
    let slow = "<div>".repeat(400_000);
    let project =
        (0..20).fold(Project::new(CONFIG), |it, n| it.file(&format!("docs/{n}.html"), &slow));
    let view = project.mount();
    view.sh("timeout 5 ls knowledge/docs && timeout 5 find knowledge -type f").ok();
    fs::write(project.path("docs/small.html"), "quick").unwrap();
    view.sh("timeout 8 cat knowledge/docs/small.html.md").prints("quick\n");
    assert_eq!(unconverted(&view), [], "the slow ones are still being converted");
}

#[test]
fn punctuation_and_rows_read_as_they_were_written() {
    let text = "AT&amp;T a[0] [b](c) &lt;T&gt; 2*3*4 &amp;amp; $5";
    let table = "<table><tr><td>tea<td>3<tr><td><p>milk</p><td>4</table>";
    let project = Project::new(CONFIG).file("docs/a.html", text).file("docs/table.html", table);
    write_docx(&project, "docs/b.docx", text);
    let view = project.mount();
    view.sh("cat knowledge/docs/[ab]*.md")
        .prints(&"AT&T a[0] [b](c) <T> 2*3*4 &amp; $5\n".repeat(2));
    view.sh("grep . knowledge/docs/table.html.md").prints("| tea | 3 |\n| milk | 4 |\n");
}

#[test]
fn a_search_in_a_document_looks_into_its_twin() {
    let project = Project::new(CONFIG)
        .file("docs/report.pdf", &pdf(&["A refund takes ten days."]))
        .file("docs/other.md", "A refund takes a week.");
    let search = "tools/ctx/search refund --in knowledge/docs/report.pdf --format json";
    let found = project.mount().sh(&format!("{search} | jq -r '.[].text'"));
    found.ok().stdout_has("ten days").never_mentions("a week");
}

#[test]
fn a_twin_that_takes_long_has_its_true_size() {
    let config = format!("{CONFIG}knowledge.docs.convert.'*.slow' = ['sh', '-c', 'sleep 3; cat']");
    let project = Project::new(&config).file("docs/a.slow", "at last");
    project.mount().sh("tar c knowledge/docs | tar xO --wildcards '*.md'").prints("at last\n");
}

#[test]
fn a_converter_of_the_user_has_no_network_and_no_other_files() {
    let server = Server::new(|_| Reply::new(200, "reached"));
    let project = Project::new("").file("docs/a.note", "own").file("private.txt", "private");
    let script = format!(
        "cat {{}} {}; curl -s {}; touch docs/x; true",
        project.path("private.txt").display(),
        server.url()
    );
    let command = serde_json::json!(["sh", "-c", script]);
    let config =
        format!("{CONFIG}knowledge.docs.convert = {{ '*.note' = {command}, '*.bad' = ['false'] }}");
    let project = project.file("ctxfs.toml", &config).file("docs/b.bad", "");
    let view = project.mount();
    view.sh("cat knowledge/docs/a.note.md").prints("own\n");
    view.sh("cat knowledge/docs/b.bad.md").stdout_has("exited with 1");
    server.assert_received(&[]);
    assert!(!project.path("docs/x").exists());
}

#[test]
fn what_is_no_text_is_counted_named_and_mentioned() {
    let project =
        Project::new(CONFIG).file("docs/a.md", "walrus").file("docs/plan.dwg", "AC\0\0\0\x01\0");
    project.ctxfs("check").ok().stdout_has("1 file cannot be read").stdout_has("plan.dwg");
    let view = project.mount();
    view.sh("tools/ctx/search walrus").ok().stderr_has("knowledge/docs/plan.dwg");
    assert_eq!(unconverted(&view)[0].0, "knowledge/docs/plan.dwg");
}

#[test]
fn cat_of_a_document_under_exec_points_to_its_twin() {
    let project = Project::new(CONFIG).file("docs/a.pdf", &pdf(&["Alpha"]));
    write_docx(&project, "docs/b.docx", "Beta");
    for name in ["a.pdf", "b.docx"] {
        let path = format!("/context/knowledge/docs/{name}");
        project.ctxfs(&format!("exec 'cat {path}'")).ok().stdout_has(&format!("cat {path}.md"));
    }
    project.ctxfs("exec 'wc -c /context/knowledge/docs/a.pdf'").ok().never_mentions(".md");
}

#[test]
fn a_memory_that_cites_a_twin_is_stale_once_the_pdf_changes() {
    let project = Project::new(CONFIG).file("docs/terms.pdf", &pdf(&["Pay in 30 days."]));
    let context = project.mount();
    let remember = "cat knowledge/docs/terms.pdf.md > /dev/null
        tools/ctx/remember --source knowledge/docs/terms.pdf.md 'Pay on time' > /dev/null
        tools/ctx/stale";
    context.sh(remember).prints("");
    std::fs::write(project.path("docs/terms.pdf"), pdf(&["Pay at once."])).unwrap();
    context.sh("tools/ctx/stale | cut -d: -f2").prints(" knowledge/docs/terms.pdf changed\n");
    context.sh(remember).prints("");
}
