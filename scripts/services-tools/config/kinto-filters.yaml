overlay: 1.0.0
info:
  title: Filter records by their own fields, which Kinto does but does not declare
  version: "1"
actions:
  - target: $.paths['/buckets/{bucket_id}/collections/{collection_id}/records'].get.parameters
    update: { name: status, in: query, type: string, description: Only records with this status. }
  - target: $.paths['/buckets/{bucket_id}/collections/{collection_id}/records'].get.parameters
    update: { name: min_total, in: query, type: integer, description: Only records with at least this total. }
