//! A server's resources as the files of `knowledge/<source>`.

mod path;

pub use self::path::resource_path;
