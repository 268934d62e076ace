//! What a run has seen, and so what the files that it writes may hold.

use std::fmt::{self, Display};
use std::ops::{BitOr, BitOrAssign, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Untrusted = 1,
    Private = 2,
}

/// A set of marks. In JSON it is a list of their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Vec<Mark>", into = "Vec<Mark>")]
#[schemars(inline, description = "")]
pub struct Marks(u8);

impl Marks {
    pub const NONE: Self = Self(0);
    pub const UNTRUSTED: Self = Self(Mark::Untrusted as u8);
    pub const PRIVATE: Self = Self(Mark::Private as u8);
    pub const BOTH: Self = Self(Self::UNTRUSTED.0 | Self::PRIVATE.0);

    pub fn from_bits(bits: u8) -> Self {
        Self(bits & Self::BOTH.0)
    }

    pub fn bits(self) -> u8 {
        self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0 == 0
    }

    pub fn has(self, all_of: Self) -> bool {
        (all_of - self).is_empty()
    }

    /// Itself, or else none.
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    pub fn iter(self) -> impl Iterator<Item = Mark> {
        Mark::VARIANTS.iter().copied().filter(move |mark| self.has((*mark).into()))
    }
}

impl From<Mark> for Marks {
    fn from(mark: Mark) -> Self {
        Self(mark as u8)
    }
}

impl From<Vec<Mark>> for Marks {
    fn from(marks: Vec<Mark>) -> Self {
        marks.into_iter().map(Self::from).collect()
    }
}

impl From<Marks> for Vec<Mark> {
    fn from(marks: Marks) -> Self {
        marks.iter().collect()
    }
}

impl FromIterator<Self> for Marks {
    fn from_iter<T: IntoIterator<Item = Self>>(all: T) -> Self {
        all.into_iter().fold(Self::NONE, BitOr::bitor)
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl Sub for Marks {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl Display for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(<&str>::from).collect::<Vec<_>>().join(" and "))
    }
}

/// A name can hold an instruction too, and is seen without opening the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileMarks {
    pub content: Marks,
    pub name: Marks,
}

impl FileMarks {
    pub fn from_bits(bits: u8) -> Self {
        Self { content: Marks::from_bits(bits), name: Marks::from_bits(bits >> 2) }
    }

    pub fn bits(self) -> u8 {
        self.content.bits() | self.name.bits() << 2
    }

    pub fn all(self) -> Marks {
        self.content | self.name
    }
}

impl BitOr for FileMarks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::from_bits(self.bits() | other.bits())
    }
}

/// A run's marks, which only grow. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct RunMarks(Arc<AtomicU8>);

impl RunMarks {
    pub fn get(&self) -> Marks {
        Marks(self.0.load(SeqCst))
    }

    /// Gives those that are new.
    pub fn add(&self, marks: Marks) -> Marks {
        marks - Marks(self.0.fetch_or(marks.0, SeqCst))
    }
}
