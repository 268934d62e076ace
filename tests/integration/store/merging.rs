//! Two views that have one file open both keep what they write.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::support::Project;

fn start() -> (Project, [PathBuf; 2]) {
    let project = Project::new("[agents.'w*']\nwrite = ['memory/shared/t']");
    project.mount_as("w1");
    project.mount_elsewhere_as("w2");
    let paths = ["w1", "w2"].map(|agent| project.path(&format!("{agent}/memory/shared/t/f")));
    (project, paths)
}

/// Closing a file saves it, and so does a child that another test starts meanwhile, with its copy
/// of the descriptor. So `work` runs on a thread whose descriptors no other thread shares.
fn with_own_descriptors(work: impl FnOnce() + Send) {
    let isolated = || {
        // SAFETY: this thread is new, and so owns none of the descriptors that it gives up.
        let unshared =
            unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
        assert_eq!(unshared, 0);
        work();
    };
    std::thread::scope(|scope| _ = scope.spawn(isolated));
}

fn open(path: &PathBuf) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

#[test]
fn writes_to_any_parts_are_merged_in_the_order_of_their_saves() {
    let (_project, paths) = start();
    with_own_descriptors(|| {
        let mut random = fastrand::Rng::with_seed(16);
        for round in 0..60 {
            let scale = [20, 300_000][round % 2];
            let mut expected = vec![b'.'; random.usize(..scale) * usize::from(round % 5 > 0)];
            fs::write(&paths[0], &expected).unwrap();
            let files = paths.each_ref().map(open);
            for (file, letter) in files.iter().zip(*b"AB") {
                for _ in 0..random.usize(1..4) {
                    let at = random.usize(..scale);
                    let length = random.usize(1..scale / 2);
                    file.write_all_at(&vec![letter; length], at as u64).unwrap();
                    expected.resize(expected.len().max(at + length), 0);
                    expected[at..at + length].fill(letter);
                }
            }
            files.into_iter().for_each(|file| file.sync_all().unwrap());
            for path in &paths {
                assert!(
                    fs::read(path).unwrap() == expected,
                    "round {round}, in {}",
                    path.display()
                );
            }
        }
    });
}

#[test]
fn an_edit_in_place_keeps_what_another_view_appended() {
    let (_project, [first, second]) = start();
    with_own_descriptors(|| {
        for edited in ["state=1\n", "s=1\n", "state=a longer one\n"] {
            fs::write(&first, "state=0\n").unwrap();
            let editor = open(&first);
            editor.write_all_at(edited.as_bytes(), 0).unwrap();
            editor.set_len(edited.len() as u64).unwrap();
            File::options().append(true).open(&second).unwrap().write_all(b"appended\n").unwrap();
            drop(editor);
            for path in [&first, &second] {
                assert_eq!(fs::read_to_string(path).unwrap(), format!("{edited}appended\n"));
            }
        }
    });
}

#[test]
fn a_file_that_is_written_anew_is_never_a_mix() {
    let (_project, paths) = start();
    with_own_descriptors(|| {
        fs::write(&paths[0], "").unwrap();
        let [mut short, mut long] = paths.each_ref().map(|path| File::create(path).unwrap());
        short.write_all(b"short").unwrap();
        long.write_all(b"a much longer text").unwrap();
        drop(long);
        drop(short);
        assert_eq!(fs::read_to_string(&paths[1]).unwrap(), "short");
    });
}

#[test]
fn a_script_whose_children_each_save_is_no_mix_either() {
    let (_project, [first, second]) = start();
    with_own_descriptors(|| {
        for other in ["B\n", "BBBBBBBBBBBBBBBB\n"] {
            let mut script = File::create(&first).unwrap();
            script.write_all(b"A1A1\n").unwrap();
            drop(script.try_clone().unwrap());
            fs::write(&second, other).unwrap();
            assert_eq!(fs::read_to_string(&first).unwrap(), other);
            script.write_all(b"A2\n").unwrap();
            drop(script);
            for path in [&first, &second] {
                assert_eq!(fs::read_to_string(path).unwrap(), "A1A1\nA2\n");
            }
        }
    });
}

#[test]
fn two_mappings_of_one_page_keep_both_writes() {
    let (project, paths) = start();
    fs::write(&paths[0], "0123456789").unwrap();
    let script = "import mmap
files = [open(f'{w}/memory/shared/t/f', 'r+b') for w in ('w1', 'w2')]
a, b = [mmap.mmap(file.fileno(), 0) for file in files]
a[:2], b[8:] = b'AA', b'BB'
for it in (a, b): it.flush(); it.close()";
    project.sh(&format!("python3 - <<'END'\n{script}\nEND")).ok();
    assert_eq!(fs::read_to_string(&paths[1]).unwrap(), "AA234567BB");
}
