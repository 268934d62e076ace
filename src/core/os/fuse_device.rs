//! /dev/fuse, which both a mount and a sandbox have to open.

use std::io::ErrorKind;

/// What to do when /dev/fuse cannot be opened.
pub fn device_advice(failure: ErrorKind) -> &'static str {
    if failure == ErrorKind::NotFound {
        "There is no /dev/fuse: run `sudo modprobe fuse`, \
         or give a container `--device /dev/fuse --cap-add SYS_ADMIN`"
    } else {
        "This user cannot open /dev/fuse, which usually has mode 0666"
    }
}
