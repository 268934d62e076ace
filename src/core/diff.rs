//! The difference between two texts.

use std::time::Instant;

use similar::TextDiff;

/// The hunks of a unified diff. After `deadline` they are still true, but may not be the shortest.
pub fn hunks(old: &str, new: &str, deadline: Instant) -> String {
    // Only a newline ends a line, or a change after a carriage return would show within another line.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let mut config = TextDiff::configure();
    let diff = config.deadline(deadline).newline_terminated(true).diff_slices(&old, &new);
    diff.unified_diff().to_string()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_change_after_a_carriage_return_marks_its_whole_line() {
        let later = Instant::now() + Duration::from_secs(60);
        assert_eq!(hunks("a\rb\n", "a\rc\n", later), "@@ -1 +1 @@\n-a\rb\n+a\rc\n");
    }
}
