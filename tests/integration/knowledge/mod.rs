//! Folders of documents, their twins, and search.

mod formats;
mod gitignore;
mod mirrors;
mod models;
mod pack;
mod search;
mod twins;
