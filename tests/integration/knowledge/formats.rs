//! The twins of documents that real programs wrote have each fact in its place.

use std::fs;

use crate::support::documents::library;
use crate::support::{Project, REPOSITORY, View};

fn written(kind: &str) -> Project {
    let project = library(&[]);
    let python = format!("{REPOSITORY}/target/test-tools/python/bin/python");
    project
        .sh(&format!("cd docs; {python} {REPOSITORY}/tests/tools/write_documents.py {kind}"))
        .ok();
    project
}

/// The twin of `name` has these, in this order.
#[track_caller]
fn says(view: &View, name: &str, facts: &[&str]) {
    let twin = view.sh(&format!("cat knowledge/docs/{name}.md")).stdout;
    let mut rest = twin.as_str();
    for fact in facts {
        rest = rest.split_once(fact).unwrap_or_else(|| panic!("{name} lacks {fact:?}:\n{twin}")).1;
    }
}

#[test]
fn every_sheet_reads_as_a_person_sees_it() {
    let project = written("sheets");
    let view = project.mount();
    for name in ["book.xlsx", "book.xls", "book.ods"] {
        says(
            &view,
            name,
            &[
                "<!-- sheet Stock -->",
                "| Item | Units | Due | Margin | Note |\n| --- ",
                "| Kettle | 5,300 | 2025-11-04 | 27.5% | a\\|b |\n| Ladle |  |  | 50.0% | two",
                "<!-- sheet Profit -->",
                "| North | Q1 | 71 |\n| North | Q2 | 83 |",
                "In thousands",
                "| old | ~~61~~ |",
                "| asked | 62",
                "[Comment: net of tax] |",
                "| loss | -63 |",
                "| both | 64 | 64 (merged) |",
                "| cells | 10⁴ |",
                "| Sofa | TBD |  |\n| Rug | 65 |",
            ],
        );
        for action in ["search", "pack"] {
            view.sh(&format!("tools/ctx/{action} zanzibar --in knowledge/docs/{name}"))
                .stdout_has("[sheet Profit] [columns: | Region | Quarter | Operating profit |]")
                .stdout_has("| Zanzibar | Q4 | 97 |");
        }
    }
}

#[test]
fn a_letter_says_the_same_in_every_format() {
    let project = written("letters");
    let view = project.mount();
    let table =
        "| Plan | Seats | Price |\n| --- | --- | --- |\n| Basic |  | 12 |\n| Team | 8 | 90 |";
    for format in ["docx", "doc", "odt", "rtf", "epub"] {
        let facts = [
            "Wait 20-25 days for 10⁹ cells in H₂O.",
            "The fee is ~~40~~",
            "45 euros.",
            "Area 10⁸",
            table,
        ];
        says(&view, &format!("letter.{format}"), &facts);
    }
    for format in ["docx", "doc", "odt", "rtf"] {
        says(&view, &format!("letter.{format}"), &["Page header", ": INTERNAL ONLY"]);
        says(&view, &format!("letter.{format}"), &["footer: Limit 10⁵"]);
        says(&view, &format!("letter.{format}"), &["Tip 7<hidden>00</hidden>"]);
        says(&view, &format!("letter.{format}"), &["Comment", ": Ask the auditor"]);
    }
    says(
        &view,
        "letter.pdf",
        &["INTERNAL ONLY", "20-25 days for 10<sup>9</sup>", "~~40~~45", table],
    );
}

#[test]
fn slides_come_with_their_notes() {
    let project = written("slides");
    let view = project.mount();
    for name in ["deck.pptx", "deck.odp"] {
        let second = "thanks\n\n<!-- slide 2 -->\n\n## Risks\n\n- Three risks remain\n\n> Notes: Mention the pelican";
        says(
            &view,
            name,
            &["<!-- slide 1 -->", "## Goals", second, "Small", "Large", "$20", "$70"],
        );
        let search = format!("tools/ctx/search pelican --in knowledge/docs/{name} --format json");
        assert_eq!(view.sh(&search).json()[0]["place"], "slide 2");
    }
    says(&view, "deck.pptx", &["| 2025-01-01 | 7% |\n| 2025-02-01 |  |\n| 2025-03-01 | 30% |"]);
    says(&view, "deck.odp", &["<!-- Incomplete:", "slide 3"]);
}

#[test]
fn each_value_of_a_pdf_stays_with_what_it_belongs_to() {
    let project = written("layouts");
    let view = project.mount();
    says(&view, "powers.pdf", &["Take 10<sup>7</sup> units of NO₂ a day."]);
    says(&view, "tight.pdf", &["| Line | Plan | Real |", "| Sales | 2 400 | 2 650 |"]);
    says(
        &view,
        "ledger.pdf",
        &["<!-- page 2 -->", "| Text | Debit | Credit |", "| Entry 59 |  | 9.50 |"],
    );
    says(&view, "bills.pdf", &["Total 300", "Total 300", "Total 840", "Total 300"]);
    says(
        &view,
        "form.pdf",
        &["Rent", "810", "Deposit", "1620", "Pets", ": No", "Parking", ": Yes"],
    );
}

#[test]
fn a_pdf_loses_only_what_repeats_exactly() {
    let project = written("pages");
    let view = project.mount();
    says(
        &view,
        "invoices.pdf",
        &[
            "<!-- page 1 -->",
            "order 17",
            "Amount due 410",
            "Example Trading",
            "<!-- page 2 -->",
            "order 34",
            "Amount due 523",
            "<!-- page 3 -->",
            "order 51",
            "Amount due 688",
            "<!-- page 4 -->",
            "order 68",
            "Amount due 702",
        ],
    );
    view.sh("grep -c Trading knowledge/docs/invoices.pdf.md").prints("1\n");
    let table = "| Oslo | 900 | 14 |\n| Porto |  | 6 |\n| Graz | 450 |  |";
    says(
        &view,
        "report.pdf",
        &["a compensation of", "<!-- page 2 -->", "| City | Rent | Staff |", table],
    );
    view.sh("tools/ctx/search Porto").stdout_has("[page 2]");
}

#[test]
fn a_scan_is_read_from_its_text_layer_or_by_a_converter() {
    let config = "[knowledge.docs]\ndir = 'docs'\nconvert = { '*.png' = ['tesseract', '{}', '-'] }";
    let project = written("scans").file("ctxfs.toml", config);
    let view = project.mount();
    for name in ["layered.pdf", "scan.png"] {
        says(&view, name, &["The warehouse closes in October"]);
    }
    view.sh("tools/ctx/search warehouse").stdout_has("scan.png.md");
}

#[test]
fn mail_and_notebooks_have_their_text_and_no_base64() {
    let mail = "From: =?utf-8?q?Zo=C3=AB?= <zoe@example.com>\r\nSubject: =?iso-8859-1?q?Caf=E9?=\r\n\
        Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: text/plain\r\n\
        Content-Transfer-Encoding: base64\r\n\r\nT3JkZXIgbnV0bWVn\r\n--b\r\nContent-Type: image/png\r\n\
        Content-Disposition: attachment; filename=map.png\r\nContent-Transfer-Encoding: base64\r\n\r\n\
        iVBORw0KGgo=\r\n--b--\r\n";
    let notebook = r##"{"nbformat": 4, "metadata": {}, "cells": [
        {"cell_type": "markdown", "source": ["# Churn"]},
        {"cell_type": "code", "source": ["print(6 * 7)"], "outputs": [
            {"output_type": "stream", "text": ["42\n"]},
            {"output_type": "display_data", "data": {"image/png": "iVBORw0KGgo="}}]}]}"##;
    let project = library(&[("a.eml", mail), ("b.ipynb", notebook)]);
    let view = project.mount();
    for fact in ["Zoë", "Café", "Order nutmeg", "map.png"] {
        says(&view, "a.eml", &[fact]);
    }
    says(&view, "b.ipynb", &["# Churn", "print(6 * 7)", "42"]);
    view.sh("cat knowledge/docs/*.md; tools/ctx/search iVBORw0KGgo").never_mentions("iVBOR");
}

#[test]
fn a_web_page_keeps_spans_row_headers_and_styles() {
    let page = "<style>.up{vertical-align:super}</style><p>10<span class='x up'>3</span> <del>old</del>\
        <table><tr><th>Site<th>Item<th>Count<tr><th rowspan=2>East<td>Rope<td>4<tr><td>Peg<td>7</table>";
    let project = library(&[("a.html", page)]);
    says(
        &project.mount(),
        "a.html",
        &["10³ <del>old</del>", "| East | Rope | 4 |\n| East | Peg | 7 |"],
    );
}

#[test]
fn search_reads_legacy_encodings_and_gives_a_row_its_header() {
    let rows: String = (0..200).map(|row| format!("part {row},{row}\n")).collect();
    let project = library(&[("parts.csv", &format!("name,weight\n{rows}anvil,55\n"))]);
    let project =
        project.file("docs/two.csv", "Who,,Sums,\nname,city,net,tax\nZed,Graz,5,1\nAl,Linz,6,2\n");
    let texts = [
        ("SHIFT_JIS", "出張の経費は、翌月の給与と一緒に支払われます。"),
        ("CP1251", "Расходы на поездку возмещаются вместе с зарплатой."),
        ("GBK", "出差的费用将与下个月的工资一起支付给员工。"),
    ];
    for (encoding, text) in texts {
        fs::write(project.path("text"), text).unwrap();
        project.sh(&format!("iconv -f UTF-8 -t {encoding} text > docs/{encoding}.txt")).ok();
    }
    let view = project.mount();
    for (encoding, text) in texts {
        view.sh(&format!("tools/ctx/search '{text}' --in knowledge/docs/{encoding}.txt"))
            .stdout_has(text);
    }
    view.sh("tools/ctx/search Zed").stdout_has("[columns: Who,,Sums, / name,city,net,tax] Zed");
    view.sh("tools/ctx/search anvil").stdout_has("[columns: name,weight] anvil,55");
}

#[test]
fn search_reaches_the_end_of_a_large_file() {
    let project = library(&[]);
    let filler = format!("{}\n", "=".repeat(199)).repeat(200_000);
    fs::write(project.path("docs/log.txt"), filler + "The last word is narwhal.\n").unwrap();
    let view = project.mount();
    view.sh("tools/ctx/search narwhal").stdout_has("log.txt:200001:").stderr_has("log.txt");
}
