//! Folders of documents, their twins, and search.

mod gitignore;
mod models;
mod pack;
mod search;
mod twins;
