//! OpenAPI and GraphQL sources: descriptions, requests, answers and paging.

mod answers;
mod cases;
mod descriptions;
mod graphql;
mod overlays;
mod paging;
mod paging_properties;
mod request_shapes;
mod requests;
mod resources;
