//! PowerPoint's PPTX.

use anydoc::Format;
use roxmltree::Node;

use super::package::{
    Edits, Package, all, attribute, child, element, escaped, name, plain_text, relationship_id,
};
use super::{charts, render};
use crate::Cause;
use crate::marks::{Mark, comment};

pub fn convert(mut package: Package) -> Result<String, Cause> {
    let main = package.main_part("ppt/presentation.xml");
    let parts = package.relationships(&main);
    let slides = package.read(&main, |root| {
        let part = |slide| parts.iter().find(|it| Some(&*it.id) == relationship_id(slide));
        let listed = child(root, "sldIdLst").into_iter().flat_map(|list| list.children());
        listed.filter_map(part).map(|it| it.part.clone()).collect::<Vec<_>>()
    });
    for (slide, number) in slides.unwrap_or_default().iter().zip(1..) {
        let mut comments = String::new();
        for part in package.related(slide, "comments") {
            package.read(&part, |root| {
                comments.extend(all(root, "cm").map(|it| comment("", &plain_text(it))))
            });
        }
        package.edit(slide, |root, edits| {
            all(root, "spTree").for_each(|it| edits.sort_children(it, place))
        })?;
        package.edit(slide, |root, edits| {
            let hidden = if matches!(attribute(root, "show"), Some("0" | "false")) {
                " (hidden)"
            } else {
                ""
            };
            let place = Mark::Place.around(&format!("slide {number}{hidden}"));
            if let Some(shapes) = all(root, "spTree").next() {
                edits.wrap_content(
                    shapes,
                    text_box(shapes, &place),
                    text_box(shapes, comments.trim()),
                );
            }
            mark_shifts(root, edits);
        })?;
        for notes in package.related(slide, "notesSlide") {
            package.edit(&notes, mark_shifts)?;
        }
    }
    charts::prepare(&mut package)?;
    Ok(render::slides(&package.parse(Format::Pptx)?))
}

/// In points, from the slide's top left. A placeholder often has none of its own.
fn place(shape: Node) -> Option<[f32; 2]> {
    const UNITS_PER_POINT: f32 = 12_700.0;
    let offset = all(shape, "off").next().filter(|_| name(shape) != "grpSpPr")?;
    let points = |name| Some(attribute(offset, name)?.parse::<f32>().ok()? / UNITS_PER_POINT);
    Some([points("x")?, points("y")?])
}

fn text_box(beside: Node, text: &str) -> String {
    let drawing = "http://schemas.openxmlformats.org/drawingml/2006/main";
    let paragraph =
        format!("<p xmlns=\"{drawing}\"><pPr><buNone/></pPr><r><t>{}</t></r></p>", escaped(text));
    element(beside, "sp", &format!("<txBody>{paragraph}</txBody>"))
}

fn mark_shifts(root: Node, edits: &mut Edits) {
    for run in all(root, "r") {
        let baseline = child(run, "rPr").and_then(|it| attribute(it, "baseline"));
        let mark = match baseline.and_then(|it| it.trim_end_matches('%').parse::<f32>().ok()) {
            Some(shift) if shift > 0.0 => Mark::Superscript,
            Some(shift) if shift < 0.0 => Mark::Subscript,
            _ => continue,
        };
        child(run, "t").inspect(|text| edits.wrap_content(*text, mark.open(), mark.close()));
    }
}
