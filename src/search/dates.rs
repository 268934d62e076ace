//! Dates in English text: the one that a passage bears, and the periods that a query asks about.

use jiff::ToSpan;
use jiff::civil::Date;

use ctxfs_core::wording::is_among;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Only after one of these is `May` or `2024` by itself a time.
const LEADS: &str = "in of during since from until before after last this early late mid";
/// People tell of a thing some days before or after it.
const NEAR_DAYS: i32 = 7;
const MAX_PERIODS: usize = 8;

/// A day, a month or a year, as it was written.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Mention {
    year: Option<i16>,
    month: Option<i8>,
    day: Option<i8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Period {
    Named(Mention),
    /// Both days belong to it.
    Between(Date, Date),
}

/// Those that a query names.
pub struct Periods(Vec<Period>);

/// The first that has a year and a month. A month by itself counts as its middle.
pub fn first_date(text: &str) -> Option<Date> {
    // Most passages have no year, and are spared the rest.
    text.as_bytes().windows(4).find(|four| four.iter().all(u8::is_ascii_digit))?;
    let words = words(text);
    mentions(&words).find_map(|it| Date::new(it.year?, it.month?, it.day.unwrap_or(15)).ok())
}

impl Periods {
    pub fn new(query: &str, today: Date) -> Self {
        let words = words(query);
        let relative = (0..words.len()).filter_map(|at| relative(&words[at..], today));
        Self(mentions(&words).map(Period::Named).chain(relative).take(MAX_PERIODS).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// 1 within a period, and less the further a date is from all of them.
    pub fn fit(&self, date: Date) -> f32 {
        let fit = |(first, last): (Date, Date)| match (first - date)
            .get_days()
            .max((date - last).get_days())
        {
            ..=0 => 1.0,
            days => (NEAR_DAYS + 1 - days).max(0) as f32 / (2 * NEAR_DAYS) as f32,
        };
        self.0.iter().filter_map(|period| period.days(date.year())).map(fit).fold(0.0, f32::max)
    }
}

impl Period {
    /// The first and the last. One that names no year is in `any_year`.
    fn days(self, any_year: i16) -> Option<(Date, Date)> {
        let Mention { year, month, day } = match self {
            Self::Named(mention) => mention,
            Self::Between(first, last) => return Some((first, last)),
        };
        let first =
            Date::new(year.unwrap_or(any_year), month.unwrap_or(1), day.unwrap_or(1)).ok()?;
        Some(match (month, day) {
            (None, _) => (first, first.last_of_year()),
            (_, None) => (first, first.last_of_month()),
            _ => (first, first),
        })
    }
}

fn words(text: &str) -> Vec<&str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
}

fn mentions<'a>(words: &'a [&str]) -> impl Iterator<Item = Mention> + 'a {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < words.len() {
            let is_led = || at > 0 && is_among(&words[at - 1].to_ascii_lowercase(), LEADS);
            let found = mention(&words[at..]).filter(|(_, length)| *length > 1 || is_led());
            at += found.map_or(1, |(_, length)| length);
            if let Some((mention, _)) = found {
                return Some(mention);
            }
        }
        None
    })
}

/// The one that the words begin with, and how many words it has.
fn mention(words: &[&str]) -> Option<(Mention, usize)> {
    let word = |at: usize| words.get(at).copied().unwrap_or_default();
    // As in 2026-03-01 and 2026-03-01T09:30, where each number has two digits.
    let padded = |at, most| {
        let digits = word(at).split('T').next().filter(|digits| digits.len() == 2)?;
        digits.parse::<i8>().ok().filter(|number| (1..=most).contains(number))
    };
    if let year @ Some(_) = year(word(0)) {
        let month = padded(1, 12);
        let day = month.and(padded(2, 31));
        return Some((Mention { year, month, day }, 1 + month.iter().chain(&day).count()));
    }
    let (month, day, length) = match (day(word(0)), month(word(0))) {
        (Some(day), _) if word(1) == "of" => (month(word(2))?, Some(day), 3),
        (Some(day), _) => (month(word(1))?, Some(day), 2),
        (_, month) => (month?, day(word(1)), 1 + usize::from(day(word(1)).is_some())),
    };
    let year = year(word(length));
    Some((Mention { year, month: Some(month), day }, length + usize::from(year.is_some())))
}

fn year(word: &str) -> Option<i16> {
    word.parse().ok().filter(|year| (1900..2200).contains(year))
}

fn month(word: &str) -> Option<i8> {
    let is_it = |name: &&str| {
        let is_short = word.len() == 3 || word.eq_ignore_ascii_case("sept");
        let wanted = if is_short { name.get(..word.len()) } else { Some(*name) };
        wanted.is_some_and(|wanted| wanted.eq_ignore_ascii_case(word))
    };
    MONTHS.iter().position(is_it).map(|at| at as i8 + 1)
}

fn day(word: &str) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
    digits.unwrap_or(word).parse().ok().filter(|day| (1..=31).contains(day))
}

fn relative(words: &[&str], today: Date) -> Option<Period> {
    let back = |days: i8| today.checked_sub(days.days()).ok();
    let lower = |at: usize| words.get(at).map(|word| word.to_ascii_lowercase()).unwrap_or_default();
    let steps = match &*lower(0) {
        "today" => return Some(Period::Between(today, today)),
        "yesterday" => return Some(Period::Between(back(1)?, back(1)?)),
        "this" => 0,
        "last" => 1,
        _ => return None,
    };
    // "The last week of March" is not last week.
    if lower(2) == "of" {
        return None;
    }
    let (first, last) = match &*lower(1) {
        "week" => {
            let monday = back(today.weekday().to_monday_zero_offset() + 7 * steps)?;
            (monday, monday.checked_add(6.days()).ok()?)
        }
        "month" => {
            let day = today.checked_sub(steps.months()).ok()?;
            (day.first_of_month(), day.last_of_month())
        }
        "year" => {
            let day = today.checked_sub(steps.years()).ok()?;
            (day.first_of_year(), day.last_of_year())
        }
        _ => return None,
    };
    Some(Period::Between(first, last))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_passage_bears_its_first_date_in_any_usual_spelling() {
        for text in [
            "on 2026-03-08, and 2025-01-01",
            "2026-03-08T09:30:00Z",
            "notes/2026/03/08.md",
            "at 1:56 on 8 March, 2026",
            "the 8th of March 2026",
            "Mar 8, 2026",
        ] {
            assert_eq!(first_date(text), Some(date(2026, 3, 8)), "{text}");
        }
        for text in ["port 2026", "in March", "2026-13-40", "30 February 2026", "v2026.3"] {
            assert_eq!(first_date(text), None, "{text}");
        }
    }

    #[test]
    fn a_query_names_periods_only_where_it_means_a_time() {
        let today = date(2026, 4, 15);
        let fit = |query, day| Periods::new(query, today).fit(day);
        for query in ["in March", "march 2026", "on March 20", "during 2026", "last month"] {
            assert_eq!(fit(query, date(2026, 3, 20)), 1.0, "{query}");
            assert_eq!(fit(query, date(2025, 11, 20)), 0.0, "{query}");
        }
        assert_eq!(fit("yesterday", date(2026, 4, 14)), 1.0);
        assert_eq!(fit("last week", date(2026, 4, 6)), 1.0);
        assert_eq!(fit("in March", date(2026, 4, 1)), 0.5);
        for query in ["may I march on", "ticket 2024", "ask April", "the last word"] {
            assert!(Periods::new(query, today).is_empty(), "{query}");
        }
    }
}
