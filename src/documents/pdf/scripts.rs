//! pdf-inspector takes text for raised or lowered only if it is much smaller than its neighbour, and
//! well off the line. Browsers and others shrink or shift it less, and 10⁶ would become 106. So such
//! text is given the measures that it looks for, with its width kept.

use std::ops::Range;

use lopdf::Object;
use lopdf::content::Operation;

// These are in units of the size of the text before it.
const SIZES: Range<f32> = 0.4..0.92;
const SHIFTS: Range<f32> = 0.04..0.65;
const USUAL_SIZE: f32 = 0.6;
const USUAL_RAISE: f32 = 0.33;
const USUAL_DROP: f32 = -0.2;

/// What a matrix does to heights, if it turns nothing.
#[derive(Clone, Copy)]
struct Vertical {
    scale: f32,
    offset: f32,
}

#[derive(Clone)]
struct State {
    page: Vertical,
    font: Object,
    size: f32,
    rise: f32,
    stretch: f32,
    leading: f32,
}

const SAME: Vertical = Vertical { scale: 1.0, offset: 0.0 };

impl Vertical {
    fn then(self, scale: f32, offset: f32) -> Self {
        Self { scale: self.scale * scale, offset: self.offset + self.scale * offset }
    }
}

impl State {
    fn operations(&self) -> [Operation; 3] {
        [
            Operation::new("Tf", vec![self.font.clone(), self.size.into()]),
            Operation::new("Tz", vec![self.stretch.into()]),
            Operation::new("Ts", vec![self.rise.into()]),
        ]
    }
}

/// `None` if a page has no such text.
pub fn made_plain(operations: Vec<Operation>) -> Option<Vec<Operation>> {
    let mut state = State {
        page: SAME,
        font: Object::Null,
        size: 0.0,
        rise: 0.0,
        stretch: 100.0,
        leading: 0.0,
    };
    let mut saved = Vec::new();
    let mut line = SAME;
    // The height and the size of the last ordinary text.
    let mut before = (0.0, 0.0);
    let count = operations.len();
    let mut all = Vec::with_capacity(count);
    for operation in operations {
        let number =
            |at: usize| operation.operands.get(at).and_then(|it| it.as_float().ok()).unwrap_or(0.0);
        match &*operation.operator {
            "q" => saved.push(state.clone()),
            "Q" => state = saved.pop().unwrap_or(state),
            "cm" => state.page = state.page.then(number(3), number(5)),
            "BT" => line = SAME,
            "Tm" => line = SAME.then(number(3), number(5)),
            "Td" => line = line.then(1.0, number(1)),
            "TD" => (line, state.leading) = (line.then(1.0, number(1)), -number(1)),
            "T*" | "'" | "\"" => line = line.then(1.0, -state.leading),
            "TL" => state.leading = number(0),
            "Ts" => state.rise = number(0),
            "Tz" => state.stretch = number(0),
            "Tf" => (state.font, state.size) = (operation.operands.first()?.clone(), number(1)),
            _ => {}
        }
        if !matches!(&*operation.operator, "Tj" | "TJ" | "'" | "\"") {
            all.push(operation);
            continue;
        }
        let Vertical { scale, offset } =
            state.page.then(line.scale, line.offset + line.scale * state.rise);
        let size = (scale * state.size).abs();
        let (ratio, shift) = (size / before.1, (offset - before.0) / before.1);
        if SIZES.contains(&ratio) && SHIFTS.contains(&shift.abs()) {
            let wanted = if shift > 0.0 { USUAL_RAISE } else { USUAL_DROP };
            let script = State {
                size: state.size * USUAL_SIZE / ratio,
                stretch: state.stretch * ratio / USUAL_SIZE,
                rise: state.rise + (wanted - shift) * before.1 / scale,
                ..state.clone()
            };
            all.extend(
                script.operations().into_iter().chain([operation]).chain(state.operations()),
            );
        } else {
            before = (offset, size);
            all.push(operation);
        }
    }
    (all.len() > count).then_some(all)
}
