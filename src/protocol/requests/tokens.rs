//! The bearer tokens of `ctxfs serve`. The daemon never sees one's text.

use serde::{Deserialize, Serialize};

use super::Request;
use ctxfs_core::token::Token;

#[derive(Serialize, Deserialize)]
pub struct CreateToken {
    pub name: String,
    pub agent: String,
    pub hash: String,
    /// Who decides.
    pub by: String,
}

impl Request for CreateToken {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct ListTokens;

impl Request for ListTokens {
    type Reply = Vec<Token>;
}

#[derive(Serialize, Deserialize)]
pub struct RevokeToken {
    pub name: String,
    pub by: String,
}

impl Request for RevokeToken {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct CheckToken {
    pub hash: String,
}

impl Request for CheckToken {
    type Reply = Option<Token>;
}
