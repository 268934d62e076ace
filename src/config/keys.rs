//! Declaring a table's keys. The parser takes the valid names and the defaults from a declaration,
//! and `schemas/config.schema.json` is generated from it.

/// Keys that belong together. A table takes one or more such groups.
pub type Keys = &'static [Key];

#[cfg_attr(not(test), expect(dead_code, reason = "only the schema reads `about`"))]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
    /// As it would be written in the config.
    pub default: Option<&'static str>,
}

#[cfg_attr(not(test), expect(dead_code, reason = "only the schema looks inside"))]
pub enum Shape {
    Text,
    Boolean,
    Count,
    Money,
    /// Money, above zero.
    Budget,
    Duration,
    Size,
    /// One of these.
    Word(&'static [&'static str]),
    List(&'static Shape),
    /// A table whose keys the user chooses.
    Map(&'static Shape),
    Table(&'static [Keys]),
    /// A table whose keys depend on its kind.
    Tool,
    JsonSchema,
    /// Two shapes of different types.
    Either(&'static Shape, &'static Shape),
    OrFalse(&'static Shape),
    Required(&'static Shape),
}

/// Each key is a doc comment, which editors show, and then `name: Shape` or `name: Shape = default`.
macro_rules! keys {
    ($(
        $(#[doc = $about:literal])+
        $name:ident: $shape:ident $(($($inner:expr),+))? $(= $default:literal)?,
    )+) => {{
        use $crate::keys::{Key, Shape::*};
        &[$(Key {
            name: $crate::keys::unraw(stringify!($name)),
            shape: $shape $(($($inner),+))?,
            about: concat!($($about),+),
            default: keys!(@default $($default)?),
        }),+]
    }};
    (@default) => { None };
    (@default $default:literal) => { Some(stringify!($default)) };
}
pub(super) use keys;

/// A key that is one of Rust's words is declared as `r#word`.
pub const fn unraw(name: &'static str) -> &'static str {
    if let [b'r', b'#', ..] = name.as_bytes() { name.split_at(2).1 } else { name }
}

pub fn names(groups: &[Keys]) -> Vec<&'static str> {
    groups.iter().copied().flatten().map(|key| key.name).collect()
}
