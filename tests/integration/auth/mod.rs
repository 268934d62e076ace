//! Credentials: how they are obtained and sent, and that they show nowhere.

mod credential_files;
mod credentials;
mod masking;
mod oauth;
mod own_credentials;
mod refused;
mod secret_commands;
mod secrets;
