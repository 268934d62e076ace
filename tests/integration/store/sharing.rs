//! What holds between the views of a shared space.

use std::time::{Duration, Instant};

use crate::support::eventually;
use crate::support::space::{SPACE, in_space, project, python, together, workers};

#[test]
fn appends_of_eight_agents_all_arrive_whole() {
    let project = project();
    let views = workers::<8>(&project);
    let sizes = "[1, 100, 4095, 4097, 30000, 65535] * 4";
    let append = format!(
        "log = os.open('log', os.O_WRONLY | os.O_APPEND | os.O_CREAT)
for size in {sizes}: os.write(log, os.environ['me'].encode() * size + b'\\n')"
    );
    together(&views, &python(&append));
    let check = format!(
        "print(sorted(open('log').read().split()) == sorted(me * n for me in '01234567' for n in {sizes}))"
    );
    in_space(&views[0], &python(&check)).prints("True\n");
}

#[test]
fn each_claim_has_exactly_one_winner() {
    let project = project();
    let views = workers::<8>(&project);
    in_space(&views[0], "touch task-{0..29}").ok();
    let claim = "for n in range(30):
    for kind, claim in enumerate([
        lambda: os.mkdir(f'folder-{n}'),
        lambda: os.close(os.open(f'file-{n}', os.O_CREAT | os.O_EXCL)),
        lambda: os.rename(f'task-{n}', f'mine-{n}-' + os.environ['me']),
    ]):
        try: claim(); print(n * 3 + kind)
        except (FileExistsError, FileNotFoundError): pass";
    let won = together(&views, &python(claim));
    let mut won: Vec<u32> = won.lines().map(|line| line.parse().unwrap()).collect();
    won.sort_unstable();
    assert_eq!(won, Vec::from_iter(0..90));
}

#[test]
fn overwriters_never_mix() {
    let project = project();
    let views = workers::<8>(&project);
    in_space(&views[0], "head -c 200000 /dev/zero > file").ok();
    let overwrite = "for mode in ['wb', 'r+b'] * 4:
    with open('file', mode, buffering=0) as file:
        for _ in range(4): file.write(os.environ['me'].encode() * 50000)
    data = open('file', 'rb').read()
    assert (len(data), len(set(data))) == (200000, 1), (len(data), set(data))";
    together(&views, &python(overwrite));
}

#[test]
fn what_one_closed_another_sees_at_its_next_open() {
    let project = project();
    let _views = workers::<2>(&project);
    let check = format!(
        "a, b = (f'worker-{{n}}/{SPACE}/' for n in range(2))
for n in range(200):
    text, name = str(n) * (n * 37 % 5000), 'new' if n % 3 == 0 else 'file'
    with open(a + name, 'w') as file: file.write(text + '.')
    os.rename(a + name, a + 'file')
    assert open(b + 'file').read() == text + '.', n
    if n % 5 == 0: a, b = b, a"
    );
    project.sh(&python(&check)).ok();
}

#[test]
fn stat_and_listings_follow_within_a_second() {
    let project = project();
    let [writer, reader] = workers(&project);
    in_space(&writer, "echo a > grows; touch goes").ok();
    let look = "stat -c %s grows; ls";
    in_space(&reader, look).prints("2\ngoes\ngrows\n");
    in_space(&writer, "echo longer > grows; mv goes moved; mkdir new").ok();
    let deadline = Instant::now() + Duration::from_secs(1);
    eventually("the reader sees the changes", || {
        let is_due = Instant::now() > deadline;
        let is_seen = in_space(&reader, look).stdout == "7\ngrows\nmoved\nnew\n";
        assert!(is_seen || !is_due, "still stale after a second");
        is_seen
    });
}

#[test]
fn links_and_renames_stay_within_a_space() {
    let project = project();
    let [view] = workers(&project);
    let cross = "import itertools
for a, b in itertools.permutations(['pad', 'memory', 'memory/shared/team', 'memory/shared/other'], 2):
    open(a + '/file', 'w').close()
    for move in os.link, os.rename:
        try: move(a + '/file', b + '/moved')
        except OSError as error: print(errno.errorcode[error.errno])";
    view.sh(&python(cross)).prints(&"EXDEV\n".repeat(24));
}

#[test]
fn the_manuals_task_queue_does_each_task_once() {
    let blocks = include_str!("../../../docs/guide/sharing.md").split("```sh\n").skip(1);
    let recipe: Vec<_> = blocks.filter_map(|block| block.split("```").next()).collect();
    let project = project();
    let views = workers::<8>(&project);
    in_space(&views[0], &format!("for id in {{10..49}}; do\n{}done", recipe[0])).ok();
    together(&views, &format!("work() {{ tee -a log; }}\n{}", recipe[1]));
    let all: String = (10..50).map(|id| format!("Summarise ticket {id}\n")).collect();
    in_space(&views[0], "sort log").prints(&all);
    in_space(&views[0], "cat done/{10..49}.result").prints(&all);
}

#[test]
fn an_open_straight_after_anothers_close_reads_all_of_it() {
    let project = project();
    let _views = workers::<2>(&project);
    let rounds = format!(
        "for n in range(600):
    path, data = f'{SPACE}/file-{{n // 20}}', os.urandom(n * 7919 % 20000)
    with open('worker-0/' + path, 'wb') as file: file.write(data or b'x')
    with open('worker-1/' + path, 'rb') as file: assert file.read() == (data or b'x'), n"
    );
    project.sh(&python(&rounds)).ok();
}
