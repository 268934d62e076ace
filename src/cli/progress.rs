//! Signs of life during long work. They go to stderr, and only if that is a terminal.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;

/// Quicker work would only flicker.
const DELAY: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Shows a spinner until `work` returns or prints. Inside other such work, it shows nothing more.
pub fn during<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    if ProgressDrawTarget::stderr().is_hidden() || SPINNER.lock().is_some() {
        return work();
    }
    let spinner = ProgressBar::hidden().with_style(style("{spinner} {elapsed} {wide_msg}"));
    *SPINNER.lock() = Some(spinner.with_message(doing.to_owned()));
    // The thread is gone on return, so it cannot take a signal that a run means to catch.
    let result = thread::scope(|scope| {
        let (_working, ended) = mpsc::channel();
        scope.spawn(move || spin(&ended));
        work()
    });
    clear();
    result
}

fn spin(ended: &Receiver<()>) {
    let mut pause = DELAY;
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let Some(spinner) = &*SPINNER.lock() else { continue };
        if spinner.is_hidden() {
            spinner.set_draw_target(ProgressDrawTarget::stderr());
        }
        spinner.tick();
        pause = TICK;
    }
}

/// Replaces the words beside the spinner.
pub fn say(words: String) {
    if let Some(spinner) = &*SPINNER.lock() {
        spinner.set_message(words);
    }
}

/// Lets `print` write a line, and goes on spinning.
pub fn pause(print: impl FnOnce()) {
    let Some(spinner) = SPINNER.lock().take() else { return print() };
    spinner.suspend(print);
    *SPINNER.lock() = Some(spinner);
}

/// Ends the spinner, to make way for output.
pub fn clear() {
    if let Some(spinner) = SPINNER.lock().take() {
        spinner.finish_and_clear();
    }
}

/// For work of a known size. It vanishes when dropped.
pub fn bar(length: u64, template: &str) -> ProgressBar {
    ProgressBar::new(length).with_style(style(template)).with_finish(ProgressFinish::AndClear)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is a constant")
}
