//! What an agent may see and do: grants, limits and approvals.

mod approvals;
mod grants;
mod hiding;
mod limits;
mod local_servers;
mod reach;
mod restrictions;
