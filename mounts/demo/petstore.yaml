openapi: 3.0.3
info:
  title: Pet store
  description: A small shop's pets and stock.
  version: 1.0.0
servers:
  - url: http://127.0.0.1
security:
  - bearer: []
tags:
  - name: pet
    description: Find, add and remove pets.
  - name: store
    description: The shop as a whole.
paths:
  /pets:
    get:
      tags: [pet]
      operationId: listPets
      summary: List the pets.
      parameters:
        - name: status
          in: query
          description: Only pets with this status.
          schema: { $ref: "#/components/schemas/Status" }
      responses:
        "200":
          description: The pets, oldest entry first.
          content:
            application/json:
              schema:
                type: array
                items: { $ref: "#/components/schemas/Pet" }
    post:
      tags: [pet]
      operationId: addPet
      summary: Add a pet to the shop.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Pet" }
      responses:
        "201": { $ref: "#/components/responses/Pet" }
  /pets/{petId}:
    parameters:
      - name: petId
        in: path
        required: true
        description: The pet's id.
        schema: { type: integer, minimum: 1 }
    get:
      tags: [pet]
      operationId: getPetById
      summary: Find a pet by its id.
      responses:
        "200": { $ref: "#/components/responses/Pet" }
        "404": { description: There is no such pet. }
    delete:
      tags: [pet]
      operationId: deletePet
      summary: Remove a pet from the shop's books.
      responses:
        "200": { $ref: "#/components/responses/Pet" }
        "404": { description: There is no such pet. }
  /inventory:
    get:
      tags: [store]
      operationId: getInventory
      summary: Count the pets by status.
      responses:
        "200":
          description: A count for each status in use.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: { type: integer }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
  responses:
    Pet:
      description: The pet.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Pet" }
  schemas:
    Status:
      type: string
      enum: [available, pending, sold]
    Pet:
      type: object
      required: [name]
      properties:
        id: { type: integer, readOnly: true }
        name: { type: string, minLength: 1, description: What the pet answers to. }
        status: { $ref: "#/components/schemas/Status" }
        age: { type: integer, minimum: 0, description: In years. }
        vaccinated: { type: boolean }
        tags:
          type: array
          items: { type: string }
