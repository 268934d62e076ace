//! What each sign counts in an action's score. They were fitted together, and
//! `docs/reference/performance.md` says on what.

pub const WORDS: f32 = 0.2;
pub const MEANING: f32 = 0.36;
pub const HEADLINE_MEANING: f32 = 0.31;
pub const ARGUMENT_WORDS: f32 = 0.09;

/// For the share of the query that its name and summary have.
pub const QUERY_COVERED: f32 = 0.25;
/// For a name whose main nouns the query all has, and against the rarity of those that it lacks.
pub const NAME_COVERED: f32 = 0.09;
pub const NAME_UNCOVERED: f32 = 0.005;
pub const TEAM_WORD: f32 = 0.5;

pub const SAME_OPENING: f32 = 0.08;
pub const SAME_VERB: f32 = 0.1;
pub const SAME_EFFECT: f32 = 0.04;
pub const LIST_FOR_PLURAL: f32 = 0.14;
pub const CHANGE_FOR_OTHER_VERB: f32 = 0.08;
pub const READ_FOR_QUESTION: f32 = 0.19;
pub const WRITE_FOR_ORDER: f32 = 0.15;
pub const SIDELINED: f32 = 0.12;

pub const NAMED_SOURCE: f32 = 0.29;
pub const BEST_OF_SOURCE: f32 = 0.16;

/// These are for a logarithm. A plain action has a short name, a shallow path and many arguments.
/// One of few is likelier meant than one of many.
pub const NAME_LENGTH: f32 = 0.04;
pub const DEPTH: f32 = 0.08;
pub const ARGUMENTS: f32 = 0.035;
pub const SOURCE_SIZE: f32 = 0.028;
