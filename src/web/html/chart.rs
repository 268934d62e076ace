//! A small plot of bars, as SVG.

use jiff::Timestamp;
use maud::{Markup, html};

use super::time;

const HEIGHT: f64 = 100.0;

/// `bars` are stretches of time, in order and without gaps.
pub fn chart(
    title: &str,
    tone: &str,
    bars: &[(Timestamp, f64)],
    show: impl Fn(f64) -> String,
) -> Markup {
    let most = bars.iter().map(|(_, value)| *value).fold(0.0, f64::max);
    let sum = bars.iter().fold(0.0, |sum, (_, value)| sum + value);
    html! {
        figure.chart.(tone) {
            figcaption { span.dim { (title) } strong { (show(sum)) } }
            svg viewBox=(format!("0 0 {} {HEIGHT}", bars.len() * 10)) preserveAspectRatio="none" role="img"
                aria-label=(format!("{title} over time, with a peak of {}", show(most))) {
                @for (index, (from, value)) in bars.iter().enumerate().filter(|(_, (_, value))| *value > 0.0) {
                    @let height = (value / most * HEIGHT).max(4.0).round();
                    rect x=(index * 10 + 1) y=(HEIGHT - height) width="8" height=(height) {
                        title { (show(*value)) " from " (from.strftime("%b %-d %H:%M UTC")) }
                    }
                }
            }
            div.axis.dim {
                @if let Some((first, _)) = bars.first() { (time(*first)) }
                span { @if most > 0.0 { "peak " (show(most)) } }
                span { "now" }
            }
        }
    }
}
