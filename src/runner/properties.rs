use std::io::{BufReader, ErrorKind};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::frame::{self, KINDS, Kind, MAX_PAYLOAD};
use ctxfs_testing::{for_all, text_of};

const SYNTAX: &[&str] =
    &["arg ", "go ", "exit ", " ", "\n", "0", "1", "0\n", "3\n", "-", "+", "9999"];

fn frames() -> impl Strategy<Value = Vec<(Kind, Vec<u8>)>> {
    let payload = prop_oneof![vec(any::<u8>(), 0..40), text_of(SYNTAX).prop_map(Vec::from)];
    vec((select(&KINDS[..]).prop_map(|(kind, _)| kind), payload), 1..6)
}

fn encoded(frames: &[(Kind, Vec<u8>)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.iter().for_each(|(kind, payload)| frame::encode(&mut bytes, *kind, payload));
    bytes
}

/// The frames up to the first error, read `step` bytes at a time.
fn decoded(bytes: &[u8], step: usize) -> (Vec<(Kind, Vec<u8>)>, ErrorKind) {
    let mut reader = BufReader::with_capacity(step, bytes);
    let mut frames = Vec::new();
    loop {
        match frame::read(&mut reader) {
            Ok(frame) => frames.push(frame),
            Err(error) => return (frames, error.kind()),
        }
    }
}

#[test]
fn frames_come_back_however_the_bytes_are_split() {
    for_all((frames(), 1..64_usize), |(frames, step)| {
        assert_eq!(decoded(&encoded(&frames), step), (frames, ErrorKind::UnexpectedEof));
    });
}

#[test]
fn a_stream_that_is_cut_off_gives_only_whole_frames() {
    for_all((frames(), any::<Index>()), |(frames, cut)| {
        let bytes = encoded(&frames);
        let cut = cut.index(bytes.len());
        let whole = (0..frames.len()).rfind(|&n| encoded(&frames[..n]).len() <= cut).unwrap();
        assert_eq!(decoded(&bytes[..cut], 8), (frames[..whole].into(), ErrorKind::UnexpectedEof));
    });
}

#[test]
fn a_header_is_a_kind_and_a_bounded_number_and_nothing_else() {
    for_all((select(&KINDS[..]), text_of(SYNTAX)), |((kind, name), rest)| {
        let is_number = rest.bytes().all(|byte| byte.is_ascii_digit());
        let length = rest.parse().ok().filter(|length| is_number && *length <= MAX_PAYLOAD);
        let header = frame::parse_header(format!("{name} {rest}\n").as_bytes());
        if let Err(error) = &header {
            assert!(!error.to_string().contains(char::is_control));
        }
        assert_eq!(header.ok(), length.map(|length| (kind, length)));
    });
}
