overlay: 1.0.0
info:
  title: A notebook's content is an object, and only a file's is a string
  version: "1"
actions:
  - target: $.paths['/api/contents/{path}'].put.parameters[?@.name == 'model'].schema.properties.content.type
    remove: true
  - target: $.paths['/api/contents/{path}'].put.parameters[?@.name == 'model'].schema.properties.content
    update:
      anyOf: [{ type: object }, { type: string }]
