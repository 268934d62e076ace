//! Reading, importing and reloading the config, and the files that it names.

mod faults;
mod import;
mod moving;
mod ordinary_files;
mod reload;
mod schemas;
mod variables;
