openapi: 3.1.0
info:
  title: Paddock
  version: 0.2.0
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    The server validates requests against this document, so the limits here are the limits in force.

    - A JSON body is at most 16 MiB, and has at most 50,000 values. One above 16 KiB waits unread, for up to a minute,
      while its tenant's other large bodies and answers fill the tenant's budget of memory; after that it is 429.
    - A page of a list has at most `limit` items and about 2 MiB, but at least one item. Only `next` says whether more follow.
    - HEAD works wherever GET does.
    - `Idempotency-Key` counts on the operations that list it: all that change something, but for renewing a lease and
      cancelling a command, which can simply be repeated.
    - An unknown or mistyped member or query parameter is 400 and is named.
    - A request's URL and headers must fit in 32 KiB, or it is 414 or 431, with no problem document.
    - Null counts as absent, unless a member's type lists it.
    - Ids and enumerated words may be in any letter case. Values marked `x-trim` lose the spaces around them, and
      those marked `x-lower` or `x-upper` are put in that case. Only values marked `x-nul` may hold NUL.
    - What belongs to another tenant or subject is 404.
    - The schema of a `text/event-stream` is that of the event that holds the call's result.
security:
  - key: []
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the server runs
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Problem"}
  /readyz:
    get:
      operationId: ready
      summary: Whether the server can reach its database
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: This document
      security: []
      responses:
        "200": {$ref: "#/components/responses/Yaml"}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics (operator)
      responses:
        "200": {description: The text format, content: {text/plain: {}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants:
    post:
      operationId: tenant_create
      summary: Make a tenant and its first admin key (operator)
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                quotas: {$ref: "#/components/schemas/Quotas"}
                network: {$ref: "#/components/schemas/Network"}
      responses:
        "201": {$ref: "#/components/responses/Tenant"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: tenant_list
      summary: List tenants (operator)
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - {name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200": {$ref: "#/components/responses/Tenants"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{id}:
    get:
      operationId: tenant_get
      summary: Read a tenant (operator)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Tenant"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: tenant_update
      summary: Change a tenant; quotas and network are merged (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {$ref: "#/components/schemas/Name"}
                quotas: {$ref: "#/components/schemas/Quotas"}
                network: {$ref: "#/components/schemas/Network"}
      responses:
        "200": {$ref: "#/components/responses/Tenant"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: tenant_delete
      summary: Delete a tenant and all that it stored (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenants/{id}/keys:
    post:
      operationId: tenant_key_create
      summary: Make another admin key for a tenant (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {$ref: "#/components/schemas/Label"}
      responses:
        "201": {$ref: "#/components/responses/Key"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/images:
    post:
      operationId: image_create
      summary: Add an image, or move its name to another digest (operator)
      description: >-
        `source` is a registry reference or `oci:PATH`, ending in `@sha256:` and 64 hex digits, or with `resolve` in a
        tag. `tenants`, by name or id, limits who may use it. The record shows progress until `state` is `ready` or
        `failed`. If the name has another image, new scopes get this one once it is ready; others keep theirs.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name, source]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                source: {type: string, maxLength: 4096, x-trim: true}
                resolve: {type: boolean, description: Look the source's tag up once and pin its digest}
                default: {type: boolean}
                tenants: {type: [array, "null"], maxItems: 1000, items: {$ref: "#/components/schemas/Name"}}
      responses:
        "202": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: image_list
      summary: List images; a tenant sees those that it may use
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - {name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}
      responses:
        "200": {$ref: "#/components/responses/Images"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/images/{id}:
    get:
      operationId: image_get
      summary: Read an image
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: image_update
      summary: Change who may use an image, or make it the default (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                default: {type: boolean}
                tenants: {type: [array, "null"], maxItems: 1000, items: {$ref: "#/components/schemas/Name"}}
      responses:
        "200": {$ref: "#/components/responses/Image"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: image_delete
      summary: Remove an image that nothing uses (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pins:
    post:
      operationId: pin_create
      summary: Send a name to an address, which may be internal (operator)
      description: >-
        With `port`, every connection to the name goes to that port; without, to the one that was asked for.
        `tenants`, by name or id, limits the pin to those. The name still needs a rule or a grant.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [host, address]
              properties:
                host: {type: string, format: host-name}
                address: {$ref: "#/components/schemas/IpAddress"}
                port: {type: [integer, "null"], minimum: 1, maximum: 65535}
                tenants: {type: [array, "null"], maxItems: 1000, items: {$ref: "#/components/schemas/Name"}}
      responses:
        "201": {$ref: "#/components/responses/Pin"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: pin_list
      summary: List pins, but for those in workers' own settings (operator)
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - {name: host, in: query, schema: {type: string, format: host-name}}
      responses:
        "200": {$ref: "#/components/responses/Pins"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/pins/{id}:
    get:
      operationId: pin_get
      summary: Read a pin (operator)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Pin"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: pin_update
      summary: Change a pin; connections that it no longer leads to are closed (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                address: {$ref: "#/components/schemas/IpAddress"}
                port: {type: [integer, "null"], minimum: 1, maximum: 65535}
                tenants: {type: [array, "null"], maxItems: 1000, items: {$ref: "#/components/schemas/Name"}}
      responses:
        "200": {$ref: "#/components/responses/Pin"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: pin_delete
      summary: Remove a pin, and close the connections that used it (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers:
    get:
      operationId: worker_list
      summary: List workers (operator)
      parameters:
        - {name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Workers"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: worker_create
      summary: Enrol a worker, and make its key (operator)
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
      responses:
        "201": {$ref: "#/components/responses/Worker"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers/{id}:
    get:
      operationId: worker_get
      summary: Read a worker (operator)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Worker"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: worker_delete
      summary: Revoke a worker's key (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers/{id}/keys:
    post:
      operationId: worker_key_create
      summary: Replace a worker's key, or enrol a revoked one again (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "201": {$ref: "#/components/responses/Worker"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers/{id}/drain:
    post:
      operationId: worker_drain
      summary: Move a worker's disks to others, and give it no more (operator)
      description: >-
        Each scope is saved to the store, and leaves, when it has no command running. The drain is done when `disks` is 0.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "202": {$ref: "#/components/responses/Worker"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers/{id}/resume:
    post:
      operationId: worker_resume
      summary: End a drain (operator)
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Worker"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/workers/{id}/recover:
    post:
      operationId: worker_recover
      summary: Recover all that a dead worker held, and say how far back each goes (operator)
      description: One call takes up to 500 scopes and memories. Repeat it while `more` is true.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                dry_run: {type: boolean, description: Only say what would happen}
                empty: {type: boolean, description: Accept empty scopes where there is nothing to go back to}
      responses:
        "200": {$ref: "#/components/responses/WorkerRecovery"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/enrolment-tokens:
    get:
      operationId: enrolment_token_list
      summary: List enrolment tokens (operator)
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/EnrolmentTokens"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: enrolment_token_create
      summary: Make a token with which hosts enrol themselves as workers (operator)
      description: An installation has at most 256.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                expires_at: {$ref: "#/components/schemas/Time"}
      responses:
        "201": {$ref: "#/components/responses/EnrolmentToken"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/enrolment-tokens/{id}:
    get:
      operationId: enrolment_token_get
      summary: Read an enrolment token's record (operator)
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/EnrolmentToken"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: enrolment_token_delete
      summary: End an enrolment token (operator)
      description: The workers that it enrolled go on.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/whoami:
    get:
      operationId: whoami
      summary: What the caller's key is, and may do
      responses:
        "200": {$ref: "#/components/responses/Caller"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/tenant:
    get:
      operationId: settings_get
      summary: Read the caller's tenant
      responses:
        "200": {$ref: "#/components/responses/Tenant"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: settings_update
      summary: Change the isolation mode and the defaults of new scopes
      description: >-
        Null returns `image` or `profile` to the installation's default. `network` is merged; its `deny` binds
        every scope at once. `defaults` is merged, as are its `limits` and `env`, and null resets any of them.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                isolation: {type: string, enum: [legacy, optional, required]}
                image: {type: [string, "null"], maxLength: 128, x-trim: true, x-lower: true}
                profile: {type: [string, "null"], enum: [standard, strict, null]}
                public_ports: {type: boolean, description: "The hosts that E2B's `getHost` names answer with no token, unless their sandbox was made private"}
                auto_recover_seconds:
                  type: [integer, "null"]
                  minimum: 0
                  maximum: 31536000
                  description: Recover scopes this long after their worker fell silent, giving up their unsaved changes. Null waits for `recover`
                defaults:
                  type: object
                  additionalProperties: false
                  properties:
                    limits:
                      type: [object, "null"]
                      additionalProperties: false
                      properties:
                        cpus: {type: [number, "null"], minimum: 0.01, maximum: 1024}
                        memory_mb: {type: [integer, "null"], minimum: 16, maximum: 4194304}
                        pids: {type: [integer, "null"], minimum: 4, maximum: 1000000}
                        disk_mb: {type: [integer, "null"], minimum: 16, maximum: 4194304}
                    env:
                      type: [object, "null"]
                      maxProperties: 1000
                      propertyNames: {$ref: "#/components/schemas/Variable"}
                      additionalProperties: {type: [string, "null"], maxLength: 130000}
                    idle_seconds: {type: [integer, "null"], minimum: 0, maximum: 604800}
                    ttl_seconds: {type: [integer, "null"], minimum: 1, maximum: 31536000}
                network: {$ref: "#/components/schemas/Network"}
      responses:
        "200": {$ref: "#/components/responses/Tenant"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/keys:
    post:
      operationId: key_create
      summary: Make a key no wider than the caller's
      description: >-
        The key is shown once: a repeat under an `Idempotency-Key` gives the record alone.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [role]
              properties:
                role: {$ref: "#/components/schemas/Name"}
                subject: {$ref: "#/components/schemas/Label"}
                scope_id: {$ref: "#/components/schemas/Id"}
                owner_id: {$ref: "#/components/schemas/Id"}
                name: {$ref: "#/components/schemas/Label"}
                expires_at: {$ref: "#/components/schemas/Time"}
      responses:
        "201": {$ref: "#/components/responses/Key"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: key_list
      summary: List live keys
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Keys"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/keys/{id}:
    get:
      operationId: key_get
      summary: Read a key's record
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Key"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: key_delete
      summary: Revoke a key, and end its open streams
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/roles:
    get:
      operationId: role_list
      summary: List the built-in and custom roles
      responses:
        "200": {$ref: "#/components/responses/Roles"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/roles/{name}:
    get:
      operationId: role_get
      summary: Read a role
      parameters:
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: role_put
      summary: Define a custom role; deny wins
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                allow: {$ref: "#/components/schemas/Actions"}
                deny: {$ref: "#/components/schemas/Actions"}
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: role_delete
      summary: Remove a custom role; whoever holds it then has nothing
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/subjects:
    get:
      operationId: subject_list
      summary: List the tenant's end users
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Subjects"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/subjects/{subject}:
    get:
      operationId: subject_get
      summary: Read an end user
      parameters:
        - {name: subject, in: path, required: true, schema: {$ref: "#/components/schemas/Label"}}
      responses:
        "200": {$ref: "#/components/responses/Subject"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: subject_put
      summary: Give an end user a role, or none
      parameters:
        - {name: subject, in: path, required: true, schema: {$ref: "#/components/schemas/Label"}}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                role: {type: [string, "null"], maxLength: 128, x-trim: true, x-lower: true}
      responses:
        "200": {$ref: "#/components/responses/Subject"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: subject_delete
      summary: Offboard an end user; only the audit rows stay
      description: Access ends at once. The scopes are deleted, and their quota is freed, in the background.
      parameters:
        - {name: subject, in: path, required: true, schema: {$ref: "#/components/schemas/Label"}}
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/usage:
    get:
      operationId: usage_list
      summary: Add up what sandboxes have used
      description: >-
        It covers each whole UTC hour that the time from `from` until `to` touches, and deleted scopes too. Groups come in
        the order of their keys. Without `group_by` there is one item, or none if nothing was used.
      parameters:
        - {name: from, in: query, description: 30 days before `to` if absent, schema: {$ref: "#/components/schemas/Time"}}
        - {name: to, in: query, description: Now if absent, schema: {$ref: "#/components/schemas/Time"}}
        - {name: group_by, in: query, schema: {type: string, enum: [subject, scope, hour, day]}}
        - $ref: "#/components/parameters/subject"
        - {name: scope_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Usages"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/audit:
    get:
      operationId: audit_list
      summary: List authorization decisions, newest first
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
        - {name: scope_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - {name: scope_id_prefix, in: query, schema: {$ref: "#/components/schemas/IdPrefix"}}
        - $ref: "#/components/parameters/ofThread"
        - {name: key_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - {name: key_id_prefix, in: query, schema: {$ref: "#/components/schemas/IdPrefix"}}
        - {name: action, in: query, schema: {type: string, maxLength: 64, x-trim: true, x-lower: true}}
        - {name: decision, in: query, schema: {type: string, enum: [allow, deny]}}
      responses:
        "200": {$ref: "#/components/responses/Decisions"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/events:
    get:
      operationId: event_list
      summary: Follow the tenant's changes, oldest first
      description: >-
        `next` is always a cursor to go on from, and `after=now` skips the past. With `Accept: text/event-
        stream` each item is an event named by its `type`. A cursor older than what is retained is 409, and so
        is one that is newer than a backup which was restored.
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/subject"
        - {name: scope_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - $ref: "#/components/parameters/lastEventId"
      responses:
        "200": {$ref: "#/components/responses/Events"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/webhooks:
    post:
      operationId: webhook_create
      summary: Have the tenant's events posted to a URL, from now on
      description: >-
        Each body is an `Event`, signed as the Standard Webhooks specification says. The secret is shown once: a repeat
        under an `Idempotency-Key` gives the record alone. A tenant has at most 16 webhooks.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [url]
              properties:
                url: {type: string, maxLength: 2048, x-trim: true, description: "`https://` or `http://`, with a host name"}
                types: {$ref: "#/components/schemas/EventTypes", default: ["*"]}
      responses:
        "201": {$ref: "#/components/responses/Webhook"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: webhook_list
      summary: List webhooks
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Webhooks"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/webhooks/{id}:
    get:
      operationId: webhook_get
      summary: Read a webhook, without its secret
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Webhook"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: webhook_update
      summary: Change a webhook's types, or disable or enable it
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                types: {$ref: "#/components/schemas/EventTypes"}
                enabled: {type: boolean, description: "True has it tried at once, from the first event that it has not had"}
      responses:
        "200": {$ref: "#/components/responses/Webhook"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: webhook_delete
      summary: Delete a webhook
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/webhooks/{id}/deliveries:
    get:
      operationId: webhook_deliveries
      summary: List a webhook's last 1,000 attempts, newest first
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Deliveries"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/locks:
    get:
      operationId: lock_list
      summary: List live locks, without their holders
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Locks"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/locks/{name}:
    put:
      operationId: lock_put
      summary: Take or renew a lock
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [operation_id, ttl_seconds]
              properties:
                operation_id: {$ref: "#/components/schemas/Label"}
                ttl_seconds: {type: integer, minimum: 1, maximum: 86400}
      responses:
        "200": {$ref: "#/components/responses/Lock"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: lock_delete
      summary: Release a lock
      parameters:
        - $ref: "#/components/parameters/name"
        - {name: operation_id, in: query, required: true, schema: {$ref: "#/components/schemas/Label"}}
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes:
    post:
      operationId: scope_create
      summary: Make a thread's scope, or find the one that it has
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/lockOperation"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [thread_id]
              properties:
                thread_id: {$ref: "#/components/schemas/Label"}
                subject: {$ref: "#/components/schemas/Label"}
                env: {$ref: "#/components/schemas/Env"}
                image: {$ref: "#/components/schemas/ImageName"}
                profile: {type: string, enum: [standard, strict]}
                limits: {$ref: "#/components/schemas/Limits"}
                network: {$ref: "#/components/schemas/Network"}
                skills: {$ref: "#/components/schemas/SkillNames"}
                secrets: {$ref: "#/components/schemas/SecretNames"}
                headers: {$ref: "#/components/schemas/HeaderRules"}
                on_expiry: {$ref: "#/components/schemas/OnExpiry"}
                auto_resume: {type: boolean, description: A call that needs the sandbox ends a pause}
                metadata: {$ref: "#/components/schemas/Metadata"}
                idle_seconds: {type: integer, minimum: 0, maximum: 604800}
                memories: {type: boolean}
                sudo: {type: boolean, description: "Whether commands may use `sudo`. If absent, true unless the profile is `strict`"}
                from_snapshot: {$ref: "#/components/schemas/Id"}
                template: {$ref: "#/components/schemas/TemplateName"}
                private: {type: boolean, description: Refuse rather than give the shared scope}
                ttl_seconds: {type: [integer, "null"], minimum: 1, maximum: 31536000, description: Null sets the tenant's default aside}
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        "201": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: scope_list
      summary: List scopes, newest first; deleted ones only if asked for
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
        - {name: thread_id, in: query, schema: {$ref: "#/components/schemas/Label"}}
        - {name: state, in: query, schema: {type: string, enum: [provisioning, active, deleting, deleted]}}
        - {name: scope_id, in: query, description: "Only this one, even if it was deleted", schema: {$ref: "#/components/schemas/Id"}}
        - {name: thread_prefix, in: query, schema: {$ref: "#/components/schemas/Label"}}
        - {name: secret, in: query, description: Only those that have this secret attached, schema: {$ref: "#/components/schemas/Name"}}
        - {name: paused, in: query, schema: {type: boolean}}
        - {name: image, in: query, schema: {$ref: "#/components/schemas/Name"}}
        - {name: template, in: query, description: Only those that started from it, schema: {$ref: "#/components/schemas/TemplateName"}}
        - {name: created_since, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: metadata, in: query, description: A JSON object that the metadata must contain, schema: {type: string, maxLength: 65536}}
        - {name: order, in: query, schema: {type: string, enum: [newest, oldest]}}
      responses:
        "200": {$ref: "#/components/responses/Scopes"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}:
    get:
      operationId: scope_get
      summary: Read a scope
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: scope_update
      summary: Change a scope
      description: >-
        `env`, `limits` and `network` are merged, and null deletes a variable. `ttl_seconds` counts from now.
        A new image, profile or limits restarts the sandbox, and is 409 while a command runs. A disk keeps its
        size. A change of `secrets`, `headers` or `network.requests` is answered once the worker enforces it.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - {name: If-Match, in: header, schema: {type: string, maxLength: 64}, description: "The revision that the change assumes"}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                env: {$ref: "#/components/schemas/EnvChanges"}
                image: {$ref: "#/components/schemas/ImageName"}
                profile: {type: string, enum: [standard, strict]}
                limits: {$ref: "#/components/schemas/Limits"}
                network: {$ref: "#/components/schemas/Network"}
                skills: {$ref: "#/components/schemas/SkillNames"}
                secrets: {$ref: "#/components/schemas/SecretNames"}
                headers: {$ref: "#/components/schemas/HeaderRules"}
                on_expiry: {$ref: "#/components/schemas/OnExpiry"}
                auto_resume: {type: boolean, description: A call that needs the sandbox ends a pause}
                metadata: {$ref: "#/components/schemas/Metadata"}
                idle_seconds: {type: integer, minimum: 0, maximum: 604800}
                ttl_seconds: {type: [integer, "null"], minimum: 1, maximum: 31536000}
                sudo: {type: boolean, description: "Turning it on needs `scope:widen`. Turning it off restarts the sandbox, as a new profile does"}
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: scope_delete
      summary: Delete a scope and its files
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/stop:
    post:
      operationId: scope_stop
      summary: Stop the sandbox; running commands end as cancelled
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/recover:
    post:
      operationId: scope_recover
      summary: Bring a scope whose disk is out of reach up on another worker, from its newest checkpoint or snapshot
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                empty: {type: boolean, description: Accept an empty scope if there is no checkpoint or snapshot}
      responses:
        "200": {$ref: "#/components/responses/Recovery"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/pause:
    post:
      operationId: scope_pause
      summary: Stop or freeze the sandbox, and keep it so
      description: Until it is resumed the scope does not expire, and a call that needs its sandbox is 409 `scope_paused`.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                keep_processes:
                  type: boolean
                  description: >-
                    Put the sandbox to sleep, with its running commands, in place of stopping it. It is still stopped
                    when room is needed, or after a day
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/resume:
    post:
      operationId: scope_resume
      summary: End a pause
      description: >-
        A scope that has a time to live then expires in `ttl_seconds`, by default its own. If it was not paused, this
        can only postpone its end.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                ttl_seconds: {type: integer, minimum: 1, maximum: 31536000}
      responses:
        "200": {$ref: "#/components/responses/Scope"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/metrics:
    get:
      operationId: scope_metrics
      summary: Read the latest samples of a sandbox's CPU, memory, processes and disk, oldest first
      description: >-
        A sandbox is sampled every 5 seconds while it works, less often while it is idle, and not while it is asleep or
        stopped. The last 720 samples are kept for at least a day. Reading them wakes nothing.
      parameters:
        - $ref: "#/components/parameters/scope"
        - {name: from, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: to, in: query, schema: {$ref: "#/components/schemas/Time"}}
        - {name: limit, in: query, description: Only this many of the newest, schema: {type: integer, minimum: 1, maximum: 720, default: 720}}
      responses:
        "200": {$ref: "#/components/responses/Samples"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/owners:
    post:
      operationId: owner_create
      summary: Add an owner; a new primary makes the old one stale
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [thread_id, kind]
              properties:
                thread_id: {$ref: "#/components/schemas/Label"}
                kind: {type: string, enum: [subagent, borrower, primary]}
      responses:
        "201": {$ref: "#/components/responses/Owner"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: owner_list
      summary: List live owners
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Owners"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/owners/{id}:
    delete:
      operationId: owner_delete
      summary: Retire an owner, and its leases
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/lease:
    put:
      operationId: lease_put
      summary: Take or renew a lease, and start the sandbox
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                holder: {$ref: "#/components/schemas/Holder"}
                ttl_seconds: {type: integer, minimum: 1, maximum: 86400, default: 120}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: lease_delete
      summary: Release a lease
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - {name: holder, in: query, schema: {$ref: "#/components/schemas/Holder"}}
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/services:
    get:
      operationId: service_list
      summary: List a scope's services
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Services"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/services/{name}:
    put:
      operationId: service_put
      summary: Run a command now and whenever the sandbox starts, and restart it when it ends
      description: The same settings again change nothing. Other settings end the run and start another.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [command]
              properties:
                command: {type: string, minLength: 1, maxLength: 131071}
                port: {type: integer, minimum: 1, maximum: 65535, description: The service is `ready` once this port answers}
                cwd: {type: string, minLength: 1, maxLength: 4095}
                env: {$ref: "#/components/schemas/Env"}
                user: {$ref: "#/components/schemas/Label"}
                shell: {type: string, enum: [sh, bash, auto], description: As in a command}
      responses:
        "200": {$ref: "#/components/responses/Service"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: service_get
      summary: Read a service; with `wait`, once it is no longer starting or restarting
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {$ref: "#/components/responses/Service"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: service_delete
      summary: Remove a service, and end its run
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/commands:
    post:
      operationId: command_create
      summary: Run a command
      description: >-
        Waits for the end, or answers 202 at once with `background`, or streams with `Accept: text/event-
        stream`.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              description: Give `command` or `argv`. Linux takes at most 131,071 bytes in one argument.
              properties:
                command: {type: string, maxLength: 131071}
                argv: {type: array, minItems: 1, maxItems: 10000, items: {type: string, maxLength: 131071}}
                env: {$ref: "#/components/schemas/Env"}
                cwd: {type: string, minLength: 1, maxLength: 4095}
                user: {$ref: "#/components/schemas/Label"}
                login: {type: boolean}
                shell: {type: string, enum: [sh, bash, auto], description: "What runs `command`: `sh` if absent. `auto` is bash if the image has it, and otherwise `sh`"}
                stdin: {type: string, x-nul: true, description: Up to 8 MiB}
                timeout_seconds: {type: number, minimum: 0, default: 300}
                max_output_bytes: {type: integer, minimum: 0, maximum: 1073741824, default: 16777216}
                encoding: {$ref: "#/components/schemas/Encoding"}
                background: {type: boolean}
                open_stdin: {type: boolean}
                pty: {$ref: "#/components/schemas/Terminal"}
                interactive: {type: boolean, default: true}
      responses:
        "200": {$ref: "#/components/responses/CommandOrEvents"}
        "202": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: scope_command_list
      summary: List a scope's commands, newest first, without output
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - {name: state, in: query, schema: {type: string, enum: [running, exited, timed_out, cancelled, failed, lost]}}
        - $ref: "#/components/parameters/startedSince"
        - $ref: "#/components/parameters/startedBefore"
        - $ref: "#/components/parameters/nonzeroExit"
        - {name: pid, in: query, schema: {type: integer, minimum: 1, maximum: 2147483647}}
      responses:
        "200": {$ref: "#/components/responses/Commands"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/code:
    post:
      operationId: cell_create
      summary: Run a cell of code in a context that keeps its state
      description: >-
        A cell is a command, and is answered as one is. A timeout or a cancel interrupts it, and keeps the context. If the
        sandbox has no kernel for the language, its state is `failed`, and `error` says what to install.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string, description: Up to 1 MiB}
                language:
                  type: string
                  pattern: "^[a-z0-9][a-z0-9._+#-]*$"
                  maxLength: 64
                  x-trim: true
                  x-lower: true
                  description: A kernel's language or name. If absent, that of the context, or else `python`
                context: {$ref: "#/components/schemas/Name"}
                cwd: {type: string, minLength: 1, maxLength: 4095, description: Where a new context starts}
                user: {$ref: "#/components/schemas/Label"}
                env: {$ref: "#/components/schemas/Env"}
                timeout_seconds: {type: number, minimum: 0, default: 300}
                max_output_bytes: {type: integer, minimum: 0, maximum: 1073741824, default: 16777216}
                encoding: {$ref: "#/components/schemas/Encoding"}
                background: {type: boolean}
                interactive: {type: boolean, default: true}
      responses:
        "200": {$ref: "#/components/responses/CommandOrEvents"}
        "202": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/contexts:
    get:
      operationId: context_list
      summary: List the contexts in which a scope's cells run
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Contexts"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/contexts/{name}:
    get:
      operationId: context_get
      summary: Read a context
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
      responses:
        "200": {$ref: "#/components/responses/Context"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: context_delete
      summary: Remove a context, kill its kernel, and cancel its cells
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/contexts/{name}/restart:
    post:
      operationId: context_restart
      summary: Kill a context's kernel and cancel its cells. The next cell gets a new kernel
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Context"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands:
    get:
      operationId: command_list
      summary: List the tenant's commands, newest first, without output
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/ofThread"
        - {name: scope_id, in: query, description: It may be a deleted one, schema: {$ref: "#/components/schemas/Id"}}
        - {name: state, in: query, schema: {type: string, enum: [running, exited, timed_out, cancelled, failed, lost]}}
        - $ref: "#/components/parameters/startedSince"
        - $ref: "#/components/parameters/startedBefore"
        - $ref: "#/components/parameters/nonzeroExit"
      responses:
        "200": {$ref: "#/components/responses/Commands"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}:
    get:
      operationId: command_get
      summary: Read a command; its output is null without `sandbox:execute`
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/wait"
        - {name: encoding, in: query, schema: {$ref: "#/components/schemas/Encoding"}}
      responses:
        "200": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/events:
    get:
      operationId: command_events
      summary: Stream a command's events
      description: >-
        `start` (the record), `stdout` and `stderr` (`data`, in base64), `approval` (the approval, when it is
        raised and when it ends), `capped` (where the output passed its cap, or a service's has a gap), and last `exit` (the record
        without output). A cell also has `result` (`data`, a map from MIME type to content, and `main`) and `exception`. A stream that cannot go on ends with `error` (`code`, `detail`).
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lastEventId"
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/output:
    get:
      operationId: command_output
      summary: Download a command's output so far, as bytes
      description: >-
        Both streams, in the order in which they were read. Where a part is missing, a line that starts with
        `[paddock:` says so. Output that was pruned is 404.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - {name: only, in: query, schema: {type: string, enum: [stdout, stderr]}}
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/stdin:
    post:
      operationId: command_stdin
      summary: Write up to 8 MiB to a command's standard input
      description: >-
        429 means that the command has not read what came before, and that nothing was written.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - {name: close, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/signal:
    post:
      operationId: command_signal
      summary: Signal a command's process group
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: [string, integer], maxLength: 16, x-trim: true, minimum: 1, maximum: 64, examples: [SIGTERM, int, 9]}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/pid:
    get:
      operationId: command_pid
      summary: Learn a running command's process id inside its sandbox; its record then has it too
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
      responses:
        "200":
          description: The process id
          content: {application/json: {schema: {type: object, required: [pid], properties: {pid: {type: integer}}}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/resize:
    post:
      operationId: command_resize
      summary: Resize a command's terminal
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Terminal"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/commands/{id}/cancel:
    post:
      operationId: command_cancel
      summary: Kill a command and every descendant; gives the record without output
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
      responses:
        "200": {$ref: "#/components/responses/Command"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files:
    get:
      operationId: file_download
      summary: Download a file
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - {name: Range, in: header, schema: {type: string, maxLength: 128}}
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        "206": {$ref: "#/components/responses/Bytes"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: file_upload
      summary: Write a file atomically, making its parents
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - {name: append, in: query, schema: {type: boolean}}
        - {name: text, in: query, description: "The body is UTF-8 text, which is appended to a UTF-16 or UTF-32 file in that encoding", schema: {type: boolean}}
        - {name: mode, in: query, schema: {$ref: "#/components/schemas/Mode"}}
        - {name: metadata, in: query, description: "A JSON object of strings, which replaces the file's metadata", schema: {type: string, maxLength: 4096}}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "200": {$ref: "#/components/responses/File"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: file_delete
      summary: Delete a file or folder
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - {name: recursive, in: query, schema: {type: boolean}}
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/stat:
    post:
      operationId: file_stat
      summary: Describe a path
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/mkdir:
    post:
      operationId: file_mkdir
      summary: Make a folder and its parents
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/move:
    post:
      operationId: file_move
      summary: Move a file or folder
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                from: {$ref: "#/components/schemas/Path"}
                from_base64: {$ref: "#/components/schemas/PathBytes"}
                to: {$ref: "#/components/schemas/Path"}
                to_base64: {$ref: "#/components/schemas/PathBytes"}
      responses:
        "200": {$ref: "#/components/responses/File"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/list:
    post:
      operationId: file_list
      summary: List a folder
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
                depth: {type: integer, minimum: 1, maximum: 64, default: 1}
      responses:
        "200": {$ref: "#/components/responses/Files"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/read:
    post:
      operationId: file_read
      summary: Read lines
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
                offset: {type: integer, minimum: 0, maximum: 2147483647, default: 0}
                limit: {type: integer, minimum: 1, maximum: 2147483647, default: 2000}
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/edit:
    post:
      operationId: file_edit
      summary: Replace text atomically
      description: The file keeps its encoding, byte-order mark and line ends. A binary file is 409 `binary_file`.
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [old, new]
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
                old: {type: string, minLength: 1, x-nul: true}
                new: {type: string, x-nul: true}
                replace_all: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Edit"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/glob:
    post:
      operationId: file_glob
      summary: Find paths by pattern
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pattern]
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
                pattern: {type: string, maxLength: 4096}
                include_dirs: {type: boolean}
                exclude: {$ref: "#/components/schemas/Exclude"}
                max_results: {type: integer, minimum: 1, maximum: 100000, default: 200}
                timeout_seconds: {type: integer, minimum: 1, maximum: 30, default: 30}
      responses:
        "200": {$ref: "#/components/responses/Files"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/grep:
    post:
      operationId: file_grep
      summary: Search text files
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pattern]
              properties:
                path: {$ref: "#/components/schemas/Path"}
                path_base64: {$ref: "#/components/schemas/PathBytes"}
                pattern: {type: string, maxLength: 16384}
                glob: {type: string, maxLength: 4096}
                literal: {type: boolean}
                case_sensitive: {type: boolean, default: true}
                exclude: {$ref: "#/components/schemas/Exclude"}
                max_results: {type: integer, minimum: 1, maximum: 100000, default: 100}
                timeout_seconds: {type: integer, minimum: 1, maximum: 30, default: 30}
      responses:
        "200": {$ref: "#/components/responses/Matches"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/files/watch:
    get:
      operationId: file_watch
      summary: Stream the changes in a folder
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - {name: recursive, in: query, schema: {type: boolean}}
        - {name: entries, in: query, description: "Add the file's record as `entry` to `create`, `write` and `chmod`, if it is still there", schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/archive:
    get:
      operationId: archive_download
      summary: Download a folder as tar
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - {name: gzip, in: query, schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: archive_upload
      summary: Unpack a tar, plain or gzip, into a folder
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/user"
        - $ref: "#/components/parameters/elevate"
        - {name: path, in: query, schema: {$ref: "#/components/schemas/Path"}}
        - {name: path_base64, in: query, schema: {$ref: "#/components/schemas/PathBytes"}}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/x-tar: {}
      responses:
        "200": {$ref: "#/components/responses/Unpacked"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/ports/{port}:
    get:
      operationId: port_open
      summary: Upgrade (`paddock-tunnel`) to a byte tunnel to a port on the sandbox's loopback
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
      responses:
        "101": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/previews:
    post:
      operationId: preview_create
      summary: Give a port of the sandbox a URL that a browser can open
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [port]
              properties:
                port: {type: integer, minimum: 1, maximum: 65535}
                public: {type: boolean, default: false, description: The bare host answers anybody}
                expires_seconds: {type: integer, minimum: 1, maximum: 2592000, default: 3600}
      responses:
        "201": {$ref: "#/components/responses/Preview"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: preview_list
      summary: List a scope's live previews, newest first
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Previews"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/previews/{id}:
    get:
      operationId: preview_get
      summary: Read a preview
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Preview"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: preview_delete
      summary: End a preview at once, with its open connections
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/links:
    post:
      operationId: link_create
      summary: Make a URL that downloads or uploads one file, with no key
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [path]
              properties:
                path: {$ref: "#/components/schemas/Path"}
                method: {type: string, enum: [GET, PUT], default: GET, x-trim: true, x-upper: true}
                max_bytes: {type: integer, minimum: 0, maximum: 4398046511104, description: "The largest upload; 100 MiB unless given"}
                expires_seconds: {type: integer, minimum: 1, maximum: 2592000, default: 3600}
      responses:
        "201": {$ref: "#/components/responses/Link"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: link_list
      summary: List a scope's live links, newest first
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Links"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/links/{id}:
    get:
      operationId: link_get
      summary: Read a link
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Link"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: link_delete
      summary: End a link at once, with its open connections
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/secrets:
    get:
      operationId: secret_list
      summary: List the tenant's and its subjects' secrets, without their values
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Secrets"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/secrets/{name}:
    put:
      operationId: secret_put
      summary: Store or replace a secret, for the tenant or one subject
      description: >-
        It is answered once every running sandbox that has the secret uses the new one. If a worker has not confirmed that
        within 10 seconds it is 503 `worker_unavailable`, though the change is stored.
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [value, hosts]
              properties:
                value: {type: string, minLength: 1, maxLength: 8192, x-trim: true, description: One line. It is never returned}
                hosts: {$ref: "#/components/schemas/Rules", maxItems: 32, description: "Where it may be sent. With none, it goes only where a scope's `headers` say"}
                metadata: {$ref: "#/components/schemas/Labels"}
                header: {type: string, pattern: "^[A-Za-z0-9_.-]+$", maxLength: 128, x-trim: true, default: Authorization}
                format: {type: string, maxLength: 256, x-trim: true, description: "The header's value, with `{value}` once. If absent, `Bearer {value}`"}
                basic_user: {type: string, maxLength: 256, x-trim: true, description: "In place of `format`, Basic credentials with this user and the value as the password"}
                env: {$ref: "#/components/schemas/Variable", x-trim: true, description: A variable that gets a harmless stand-in}
                subject: {$ref: "#/components/schemas/Label"}
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: secret_get
      summary: Read a secret, without its value
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Secret"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: secret_delete
      summary: Remove a secret
      description: It waits for workers as PUT does. Scopes keep the name, and get any secret that has it later.
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/skills:
    get:
      operationId: skill_list
      summary: List the tenant's and its subjects' skills
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Skills"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/skills/{name}:
    put:
      operationId: skill_put
      summary: Store a skill, a tar of up to 16 MiB, for the tenant or one subject
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/subject"
        - {name: enabled, in: query, schema: {type: boolean, default: true}}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/x-tar: {}
      responses:
        "200": {$ref: "#/components/responses/Skill"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: skill_update
      summary: Enable or disable a skill
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [enabled]
              properties:
                enabled: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Skill"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: skill_delete
      summary: Remove a skill
      parameters:
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/snapshots:
    post:
      operationId: snapshot_create
      summary: Snapshot the workspace, or a folder in it
      description: "With `Accept: text/event-stream` the answer is `progress` events, then `result` or `error`."
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                path: {type: string, format: sandbox-path, default: /workspace}
                strict: {type: boolean, default: false}
      responses:
        "200": {description: Server-sent events, content: {text/event-stream: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
        "201": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/snapshots:
    get:
      operationId: snapshot_list
      summary: List snapshots, newest first
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
        - {name: scope_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
      responses:
        "200": {$ref: "#/components/responses/Snapshots"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/snapshots/{id}:
    get:
      operationId: snapshot_get
      summary: Read a snapshot's record
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Snapshot"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: snapshot_delete
      summary: Delete a snapshot that no live fork rests on
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/snapshots/{id}/entries:
    get:
      operationId: snapshot_entries
      summary: List a snapshot's entries, by the bytes of their paths
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/after"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
      responses:
        "200": {$ref: "#/components/responses/SnapshotEntries"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/checkpoints:
    post:
      operationId: checkpoint_create
      summary: Save all of the scope's own files, and keep that until it is deleted
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: false
        content:
          application/json:
            schema: {type: object, additionalProperties: false}
      responses:
        "201": {$ref: "#/components/responses/Checkpoint"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: checkpoint_list
      summary: List a scope's checkpoints, newest first
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Checkpoints"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/checkpoints/{id}:
    get:
      operationId: checkpoint_get
      summary: Read a checkpoint's record
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Checkpoint"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: checkpoint_delete
      summary: Delete a checkpoint, but not an automatic one that its scope rests on
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/changes:
    get:
      operationId: scope_changes
      summary: What changed since the fork's snapshot, or another
      description: "With `Accept: text/x-diff` the answer is a patch for `git apply`, of at most 11 MiB."
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - {name: against, in: query, description: A snapshot, schema: {$ref: "#/components/schemas/Id"}}
        - {name: path, in: query, description: Keep to this file or folder of the snapshot's root, schema: {type: string, maxLength: 4095}}
        - {name: path_base64, in: query, description: "In place of `path`, for a name that is not UTF-8", schema: {$ref: "#/components/schemas/PathBytes"}}
        - name: exclude
          in: query
          description: Leave out what matches, as a line of a .gitignore in the root would. Repeat it for each pattern
          schema: {type: array, maxItems: 64, items: {$ref: "#/components/schemas/Label"}}
        - {name: gitignore, in: query, description: "Leave out what the workspace's .gitignore files name, unless Git tracked it in the snapshot", schema: {type: boolean}}
        - {name: fold, in: query, description: "In the list, one item stands for a folder that would take more than this many", schema: {type: integer, minimum: 1, maximum: 1000000}}
        - {name: limit, in: query, description: "Items in a page of the list; by default as many as fit in 12 MiB", schema: {type: integer, minimum: 1, maximum: 1000000}}
        - {name: after, in: query, description: The `next` of the page before, schema: {$ref: "#/components/schemas/PathBytes"}}
      responses:
        "200": {$ref: "#/components/responses/Changes"}
        "414": {$ref: "#/components/responses/TooLong"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/merge:
    post:
      operationId: scope_merge
      summary: Merge a fork's changes into this scope, all or nothing
      description: "With `Accept: text/event-stream` the answer is `progress` events, then `result` or `error`."
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [from_scope]
              properties:
                from_scope: {$ref: "#/components/schemas/Id"}
                dry_run: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Merged"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/restore:
    post:
      operationId: scope_restore
      summary: Put a snapshot's root, or with a checkpoint the whole sandbox, back as it was, all or nothing
      description: "With `Accept: text/event-stream` the answer is `progress` events, then `result` or `error`."
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              description: One of the two
              properties:
                snapshot_id: {$ref: "#/components/schemas/Id"}
                checkpoint_id: {$ref: "#/components/schemas/Id"}
      responses:
        "200": {$ref: "#/components/responses/Restored"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/templates:
    post:
      operationId: template_create
      summary: Make a template of a scope's files, image, profile, limits, rules and services. The same name again is a new version
      parameters:
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name, from_scope]
              properties:
                name: {$ref: "#/components/schemas/Name"}
                from_scope: {$ref: "#/components/schemas/Id"}
                env: {$ref: "#/components/schemas/Env"}
                keep_env: {type: boolean, description: "It has the scope's variables too, under those in `env`"}
                private: {type: boolean, description: Only keys that may see the scope can see or use it}
                ttl_seconds: {type: integer, minimum: 1, maximum: 31536000, description: Delete it this long after it is ready}
      responses:
        "201": {$ref: "#/components/responses/Template"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: template_list
      summary: List every version of every template, newest first. With a subject, its own and the tenant's
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/subject"
        - {name: name, in: query, schema: {$ref: "#/components/schemas/Name"}}
        - {name: from_scope, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - {name: private, in: query, schema: {type: boolean}}
        - {name: usable, in: query, description: "Only what each name alone means for a new scope of the subject, or of none", schema: {type: boolean}}
      responses:
        "200": {$ref: "#/components/responses/Templates"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/templates/{template}:
    get:
      operationId: template_get
      summary: Read a template's record. A name alone means its newest version
      parameters:
        - $ref: "#/components/parameters/template"
        - $ref: "#/components/parameters/subject"
      responses:
        "200": {$ref: "#/components/responses/Template"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: template_delete
      summary: Delete a version, or with a name alone all of them. Scopes that started from it go on
      parameters:
        - $ref: "#/components/parameters/template"
        - $ref: "#/components/parameters/subject"
        - $ref: "#/components/parameters/lockOperation"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals:
    get:
      operationId: approval_list
      summary: List approvals, newest first
      description: >-
        With `wait`, an empty result, or one whose `ETag` matches `If-None-Match`, is held until it changes.
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/subject"
        - {name: state, in: query, schema: {type: string, enum: [pending, decided, expired, stale]}}
        - {name: kind, in: query, description: "Only those for a whole host, or only those for a request", schema: {type: string, enum: [host, request]}}
        - name: order
          in: query
          description: "`decided` lists only decided approvals, the latest decision first"
          schema: {type: string, enum: [created, decided]}
        - {name: scope_id, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - {name: If-None-Match, in: header, schema: {type: string, maxLength: 128}}
      responses:
        "200": {$ref: "#/components/responses/Approvals"}
        "304": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals/{id}:
    get:
      operationId: approval_get
      summary: Read an approval
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/approvals/{id}/decision:
    post:
      operationId: approval_decide
      summary: Decide an approval
      description: >-
        The first decision stands. A later one that agrees with it changes nothing and gives the record. Any other is
        `already_decided`. A scope has at most 1,000 live grants, with 1 MiB of paths in all. Past that, `allow_temporary`
        and `allow_sandbox` are `quota_exceeded`.
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [decision]
              properties:
                decision: {type: string, enum: [deny, allow_once, allow_temporary, allow_sandbox], description: "`allow_once` is only for a request"}
                scope_id: {$ref: "#/components/schemas/Id"}
                path:
                  type: string
                  maxLength: 24576
                  description: >-
                    The path that the person was shown; any other approval is `approval_stale`. A request's `allow_temporary` or
                    `allow_sandbox` needs it if `scope_id` is given, so that a card which shows only the host cannot allow one
                reason: {type: string, maxLength: 2000}
                on_behalf_of: {$ref: "#/components/schemas/Label", description: "The person for whom a bot decides. The record keeps it beside the key"}
                only_if_pending: {type: boolean, description: "Makes a later decision `already_decided` even if it agrees"}
      responses:
        "200": {$ref: "#/components/responses/Approval"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/scopes/{scope}/grants:
    get:
      operationId: grant_list
      summary: List a scope's live grants
      parameters:
        - $ref: "#/components/parameters/scope"
        - $ref: "#/components/parameters/owner"
        - $ref: "#/components/parameters/thread"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200": {$ref: "#/components/responses/Grants"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/grants/{id}:
    delete:
      operationId: grant_delete
      summary: Revoke a grant, and close the connections under it
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    key: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
    scope:
      name: scope
      in: path
      required: true
      description: A scope's id, or `shared`
      schema: {type: string, pattern: "^([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|shared)$", x-trim: true, x-lower: true}
    template: {name: template, in: path, required: true, schema: {$ref: "#/components/schemas/TemplateName"}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after: {name: after, in: query, description: The `next` of the page before, schema: {type: string, maxLength: 2100}}
    subject:
      name: subject
      in: query
      description: Left out, it means the whole tenant. An empty one is refused, unlike other empty parameters
      schema: {$ref: "#/components/schemas/Label"}
    ofThread: {name: thread_id, in: query, description: "Only of this thread's scopes, deleted ones too", schema: {$ref: "#/components/schemas/Label"}}
    startedSince: {name: started_since, in: query, schema: {$ref: "#/components/schemas/Time"}}
    startedBefore: {name: started_before, in: query, schema: {$ref: "#/components/schemas/Time"}}
    nonzeroExit: {name: nonzero_exit, in: query, description: "Whether `exit_code` is other than 0. A command with none matches neither way", schema: {type: boolean}}
    wait: {name: wait, in: query, description: Seconds to wait, schema: {type: number, minimum: 0, maximum: 3600}}
    owner: {name: Paddock-Owner, in: header, description: Goes with Paddock-Thread, schema: {$ref: "#/components/schemas/Id"}}
    thread: {name: Paddock-Thread, in: header, description: Goes with Paddock-Owner, schema: {$ref: "#/components/schemas/Label"}}
    lockOperation:
      name: Paddock-Lock-Operation
      in: header
      description: Admits the holder of the `workspace-cutover` lock
      schema: {$ref: "#/components/schemas/Label"}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: >-
        A repeat does nothing, and gives the first call's answer or resource. With another body or query it is 409 `conflict`.
        If nobody can tell whether the first call took effect, it is 409 `outcome_unknown`
      schema: {$ref: "#/components/schemas/Label"}
    user: {name: user, in: query, description: Act as this user of the sandbox, schema: {$ref: "#/components/schemas/Label"}}
    elevate: {name: elevate, in: query, description: "If the scope has `sudo`, ignore files' permissions. The user still owns what the call makes", schema: {type: boolean}}
    lastEventId: {name: Last-Event-ID, in: header, schema: {type: string, maxLength: 64, x-trim: true}}
  responses:
    Done: {description: No body}
    Problem:
      description: An RFC 9457 problem document
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    TooLong: {description: "The URL is near 32 KiB or longer. The body is not a problem document"}
    Yaml: {description: YAML, content: {application/yaml: {}}}
    Bytes: {description: The bytes, content: {"*/*": {}}}
    Stream: {description: Server-sent events, content: {text/event-stream: {}}}
    CommandOrEvents:
      description: The record, or the command's events, of which the first and the last hold the record
      content:
        application/json: {schema: {$ref: "#/components/schemas/Command"}}
        text/event-stream: {schema: {$ref: "#/components/schemas/Command"}}
    Events:
      description: A page of events, or a stream of them
      content:
        application/json: {schema: {$ref: "#/components/schemas/Events"}}
        text/event-stream: {schema: {$ref: "#/components/schemas/Event"}}
    Approval: {description: Approval, content: {application/json: {schema: {$ref: "#/components/schemas/Approval"}}}}
    Approvals: {description: Approvals, content: {application/json: {schema: {$ref: "#/components/schemas/Approvals"}}}}
    Caller: {description: Caller, content: {application/json: {schema: {$ref: "#/components/schemas/Caller"}}}}
    Command: {description: Command, content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}}
    Commands: {description: Commands, content: {application/json: {schema: {$ref: "#/components/schemas/Commands"}}}}
    Context: {description: Context, content: {application/json: {schema: {$ref: "#/components/schemas/Context"}}}}
    Contexts: {description: Contexts, content: {application/json: {schema: {$ref: "#/components/schemas/Contexts"}}}}
    Decisions: {description: Decisions, content: {application/json: {schema: {$ref: "#/components/schemas/Decisions"}}}}
    Edit: {description: Edit, content: {application/json: {schema: {$ref: "#/components/schemas/Edit"}}}}
    File: {description: File, content: {application/json: {schema: {$ref: "#/components/schemas/File"}}}}
    Files: {description: Files, content: {application/json: {schema: {$ref: "#/components/schemas/Files"}}}}
    Grants: {description: Grants, content: {application/json: {schema: {$ref: "#/components/schemas/Grants"}}}}
    Image: {description: Image, content: {application/json: {schema: {$ref: "#/components/schemas/Image"}}}}
    Images: {description: Images, content: {application/json: {schema: {$ref: "#/components/schemas/Images"}}}}
    Key: {description: Key, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
    Keys: {description: Keys, content: {application/json: {schema: {$ref: "#/components/schemas/Keys"}}}}
    Lease: {description: Lease, content: {application/json: {schema: {$ref: "#/components/schemas/Lease"}}}}
    Lines: {description: Lines, content: {application/json: {schema: {$ref: "#/components/schemas/Lines"}}}}
    Lock: {description: Lock, content: {application/json: {schema: {$ref: "#/components/schemas/Lock"}}}}
    Locks: {description: Locks, content: {application/json: {schema: {$ref: "#/components/schemas/Locks"}}}}
    Matches: {description: Matches, content: {application/json: {schema: {$ref: "#/components/schemas/Matches"}}}}
    Owner: {description: Owner, content: {application/json: {schema: {$ref: "#/components/schemas/Owner"}}}}
    Owners: {description: Owners, content: {application/json: {schema: {$ref: "#/components/schemas/Owners"}}}}
    Pin: {description: Pin, content: {application/json: {schema: {$ref: "#/components/schemas/Pin"}}}}
    Pins: {description: Pins, content: {application/json: {schema: {$ref: "#/components/schemas/Pins"}}}}
    Role: {description: Role, content: {application/json: {schema: {$ref: "#/components/schemas/Role"}}}}
    Roles: {description: Roles, content: {application/json: {schema: {$ref: "#/components/schemas/Roles"}}}}
    Scope: {description: Scope, content: {application/json: {schema: {$ref: "#/components/schemas/Scope"}}}}
    Scopes: {description: Scopes, content: {application/json: {schema: {$ref: "#/components/schemas/Scopes"}}}}
    Secret: {description: Secret, content: {application/json: {schema: {$ref: "#/components/schemas/Secret"}}}}
    Secrets: {description: Secrets, content: {application/json: {schema: {$ref: "#/components/schemas/Secrets"}}}}
    Service: {description: Service, content: {application/json: {schema: {$ref: "#/components/schemas/Service"}}}}
    Services: {description: Services, content: {application/json: {schema: {$ref: "#/components/schemas/Services"}}}}
    Skill: {description: Skill, content: {application/json: {schema: {$ref: "#/components/schemas/Skill"}}}}
    Skills: {description: Skills, content: {application/json: {schema: {$ref: "#/components/schemas/Skills"}}}}
    Snapshot: {description: Snapshot, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}}
    Snapshots: {description: Snapshots, content: {application/json: {schema: {$ref: "#/components/schemas/Snapshots"}}}}
    SnapshotEntries: {description: SnapshotEntries, content: {application/json: {schema: {$ref: "#/components/schemas/SnapshotEntries"}}}}
    Changes: {description: Changes, content: {application/json: {schema: {$ref: "#/components/schemas/Changes"}}, text/x-diff: {schema: {type: string}}}}
    Merged: {description: Merged, content: {application/json: {schema: {$ref: "#/components/schemas/Merged"}}, text/event-stream: {schema: {$ref: "#/components/schemas/Merged"}}}}
    Restored: {description: Restored, content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}, text/event-stream: {schema: {$ref: "#/components/schemas/Restored"}}}}
    Status: {description: Status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
    Subject: {description: Subject, content: {application/json: {schema: {$ref: "#/components/schemas/Subject"}}}}
    Subjects: {description: Subjects, content: {application/json: {schema: {$ref: "#/components/schemas/Subjects"}}}}
    Template: {description: Template, content: {application/json: {schema: {$ref: "#/components/schemas/Template"}}}}
    Templates: {description: Templates, content: {application/json: {schema: {$ref: "#/components/schemas/Templates"}}}}
    Tenant: {description: Tenant, content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}}
    Tenants: {description: Tenants, content: {application/json: {schema: {$ref: "#/components/schemas/Tenants"}}}}
    Webhook: {description: Webhook, content: {application/json: {schema: {$ref: "#/components/schemas/Webhook"}}}}
    Webhooks: {description: Webhooks, content: {application/json: {schema: {$ref: "#/components/schemas/Webhooks"}}}}
    Deliveries: {description: Deliveries, content: {application/json: {schema: {$ref: "#/components/schemas/Deliveries"}}}}
    Usages: {description: Usages, content: {application/json: {schema: {$ref: "#/components/schemas/Usages"}}}}
    Samples: {description: Samples, content: {application/json: {schema: {$ref: "#/components/schemas/Samples"}}}}
    Unpacked: {description: Unpacked, content: {application/json: {schema: {$ref: "#/components/schemas/Unpacked"}}}}
    Preview: {description: Preview, content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}}
    Previews: {description: Previews, content: {application/json: {schema: {$ref: "#/components/schemas/Previews"}}}}
    Link: {description: Link, content: {application/json: {schema: {$ref: "#/components/schemas/Link"}}}}
    Links: {description: Links, content: {application/json: {schema: {$ref: "#/components/schemas/Links"}}}}
    Checkpoint: {description: Checkpoint, content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoint"}}}}
    Checkpoints: {description: Checkpoints, content: {application/json: {schema: {$ref: "#/components/schemas/Checkpoints"}}}}
    WorkerRecovery: {description: WorkerRecovery, content: {application/json: {schema: {$ref: "#/components/schemas/WorkerRecovery"}}}}
    Recovery: {description: Recovery, content: {application/json: {schema: {$ref: "#/components/schemas/Recovery"}}}}
    Worker: {description: Worker, content: {application/json: {schema: {$ref: "#/components/schemas/Worker"}}}}
    EnrolmentToken: {description: Enrolment token, content: {application/json: {schema: {$ref: "#/components/schemas/EnrolmentToken"}}}}
    EnrolmentTokens: {description: Enrolment tokens, content: {application/json: {schema: {$ref: "#/components/schemas/EnrolmentTokens"}}}}
    Workers: {description: Workers, content: {application/json: {schema: {$ref: "#/components/schemas/Workers"}}}}
  schemas:
    Id: {type: string, format: uuid}
    IdPrefix: {type: string, description: "The start of an id, at least eight digits", pattern: "^[0-9a-f]{8}(-?[0-9a-f]){0,24}-?$", maxLength: 36, x-trim: true, x-lower: true}
    Time: {type: string, format: date-time}
    Name: {type: string, pattern: "^[a-z0-9][a-z0-9._-]*$", maxLength: 128, x-trim: true, x-lower: true}
    Label: {type: string, minLength: 1, maxLength: 256, pattern: "^[^\\x00-\\x1f\\x7f]*$", x-trim: true}
    ImageName: {type: string, maxLength: 128, x-trim: true, x-lower: true, description: An image's name or id}
    TemplateName:
      type: string
      pattern: "^[a-z0-9][a-z0-9._-]*(@[1-9][0-9]{0,8})?$"
      maxLength: 138
      x-trim: true
      x-lower: true
      description: A template's name, `name@version`, or its id
    Holder: {type: string, maxLength: 256, x-trim: true}
    Encoding: {type: string, enum: [utf-8, utf8, text, base64]}
    Path: {type: string, format: sandbox-path, description: "Absolute or from `~`, of up to 4,095 bytes, with no `..`"}
    PathBytes: {type: string, maxLength: 5500, description: "A path in base64, in place of its text, for a name that is not UTF-8"}
    Mode: {type: string, pattern: "^(0o?)?[0-7]{3,4}$", x-trim: true, description: Octal}
    Exclude: {type: array, maxItems: 1000, items: {type: string, maxLength: 4096}, default: [.git]}
    Actions:
      type: array
      maxItems: 100
      description: Actions such as `scope:write`, or `scope:*`, or `*`
      items: {type: string, maxLength: 64, x-trim: true, x-lower: true}
    SkillNames: {type: [array, "null"], maxItems: 1000, items: {$ref: "#/components/schemas/Name"}, description: Null means all}
    SecretNames: {type: array, maxItems: 32, items: {$ref: "#/components/schemas/Name"}, description: "Adding one needs `secret:use`. Of two for the same host and header, the first is used"}
    Metadata: {type: object, additionalProperties: true, description: Any JSON object of up to 64 KiB}
    OnExpiry: {type: string, enum: [delete, pause, freeze], description: "What the end of `ttl_seconds` does: at first `delete`. `freeze` is a pause that keeps processes"}
    HeaderName: {type: string, pattern: "^[A-Za-z0-9_.-]+$", maxLength: 128, x-trim: true}
    HeaderRules:
      type: array
      description: "Headers that the proxy sets on requests over TLS. Giving any needs `secret:use` and `secret:write`"
      maxItems: 32
      items:
        type: object
        additionalProperties: false
        required: [host, name]
        properties:
          host: {type: string, format: host-rule}
          name: {$ref: "#/components/schemas/HeaderName"}
          value: {type: string, minLength: 1, maxLength: 8192, x-trim: true, description: One line. It is never returned}
          secret: {$ref: "#/components/schemas/Name", description: "In place of `value`"}
          format: {type: string, maxLength: 256, x-trim: true, description: "With `secret`, the header's value. If absent, `{value}`"}
    Labels: {type: object, maxProperties: 32, propertyNames: {type: string, minLength: 1, maxLength: 128}, additionalProperties: {type: string, maxLength: 1024}}
    Variable: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]*$", maxLength: 256}
    Env:
      type: object
      maxProperties: 1000
      propertyNames: {$ref: "#/components/schemas/Variable"}
      additionalProperties: {type: string, maxLength: 130000}
    EnvChanges:
      type: object
      maxProperties: 1000
      propertyNames: {$ref: "#/components/schemas/Variable"}
      additionalProperties: {type: [string, "null"], maxLength: 130000}
    Limits:
      type: object
      additionalProperties: false
      properties:
        cpus: {type: number, minimum: 0.01, maximum: 1024}
        memory_mb: {type: integer, minimum: 16, maximum: 4194304}
        pids: {type: integer, minimum: 4, maximum: 1000000}
        disk_mb: {type: integer, minimum: 16, maximum: 4194304}
    Count: {type: [integer, "null"], minimum: 0, maximum: 9007199254740991, description: Null means no limit}
    Quotas:
      type: object
      additionalProperties: false
      properties:
        max_scopes: {$ref: "#/components/schemas/Count"}
        max_running_sandboxes: {$ref: "#/components/schemas/Count"}
        max_running_commands: {$ref: "#/components/schemas/Count"}
        max_command_seconds: {type: integer, minimum: 1, maximum: 2592000}
        requests_per_second: {$ref: "#/components/schemas/Count"}
        max_cpus: {type: [number, "null"], minimum: 0.01, maximum: 1024}
        max_memory_mb: {$ref: "#/components/schemas/Count"}
        max_pids: {$ref: "#/components/schemas/Count"}
        max_disk_mb: {$ref: "#/components/schemas/Count"}
        max_stored_bytes: {$ref: "#/components/schemas/Count"}
        max_output_stored_bytes: {$ref: "#/components/schemas/Count"}
        max_network_record_bytes: {$ref: "#/components/schemas/Count"}
        memories_mb: {type: integer, minimum: 16, maximum: 1048576}
    Rules:
      type: array
      maxItems: 1000
      x-sets: true
      description: "`@pypi`, `@npm`, `@debian`, `@crates`, `@go` and `@maven` are replaced with those registries' hosts"
      items: {type: string, format: host-rule, description: "`name` or `*.suffix`, perhaps with `:port`"}
    RequestRule:
      type: [object, string]
      format: request-rule
      maxLength: 2048
      description: "It may be sent as one line, such as `allow GET,HEAD example.com /docs/**`. It is always shown as an object"
      additionalProperties: false
      required: [host, effect]
      properties:
        host: {type: string, format: host-rule, description: "`name` or `*.suffix`. Without `:port` it binds every port"}
        methods:
          type: array
          description: If absent, all
          minItems: 1
          maxItems: 16
          items: {type: string, pattern: "^[A-Z][A-Z_-]*$", maxLength: 32, x-trim: true, x-upper: true}
        path: {type: string, format: path-rule, description: "Up to 512 characters and 64 segments. `*` is one segment and `**` any number, up to 16 of them. If absent, all"}
        effect: {type: string, enum: [allow, deny, prompt]}
    Network:
      type: object
      additionalProperties: false
      properties:
        mode: {type: string, enum: [none, allowlist, open]}
        allow: {$ref: "#/components/schemas/Rules"}
        deny: {$ref: "#/components/schemas/Rules"}
        requests:
          type: array
          description: "For a host that has any, the first match decides, and no match is `deny`. The tenant's bind every scope too"
          maxItems: 200
          items: {$ref: "#/components/schemas/RequestRule"}
        approval: {type: string, enum: [prompt, deny]}
        temporary_seconds: {type: integer, minimum: 30, maximum: 3600}
        hold_seconds: {type: integer, minimum: 0, maximum: 600}
    Terminal:
      type: object
      additionalProperties: false
      required: [cols, rows]
      properties:
        cols: {type: integer, minimum: 1, maximum: 65535}
        rows: {type: integer, minimum: 1, maximum: 65535}
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {type: string}
        detail: {type: string}
        under_way: {type: boolean, description: "With `conflict`, the first call with this Idempotency-Key has not ended; ask again"}
        conflicts: {type: integer, description: "With `merge_conflict`, how many paths conflict"}
        paths: {type: array, items: {type: string}, description: The first 1000 of them}
    Status:
      type: object
      required: [status]
      properties:
        status: {type: string}
    Tenant:
      type: object
      required: [id, name, isolation, image, profile, network, quotas, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        isolation: {type: string, enum: [legacy, optional, required]}
        image: {type: [string, "null"]}
        profile: {type: string, enum: [standard, strict]}
        named_profile: {type: [string, "null"], description: Null while `profile` follows from `isolation`}
        auto_recover_seconds: {type: [integer, "null"]}
        public_ports: {type: boolean}
        network: {$ref: "#/components/schemas/Network"}
        network_records:
          type: object
          description: The rows of its connections, inspected requests and approvals that no person decided
          required: [bytes, full]
          properties:
            bytes: {type: integer, description: What they count for against `max_network_record_bytes`}
            full: {type: boolean, description: Whether its sandboxes' new connections are refused for that reason}
        defaults:
          type: object
          description: What a new scope gets now, within the quotas. The values of variables are never shown
          required: [limits, env_names, idle_seconds, ttl_seconds]
          properties:
            limits: {type: object, additionalProperties: {type: number}}
            env_names: {type: array, items: {type: string}}
            idle_seconds: {type: integer}
            ttl_seconds: {type: [integer, "null"]}
        quotas: {$ref: "#/components/schemas/Quotas"}
        created_at: {$ref: "#/components/schemas/Time"}
        key: {type: string}
    Image:
      type: object
      required: [id, name, digest, state, default, done_bytes, total_bytes, error, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        digest: {type: [string, "null"], description: Null until a tag has been looked up}
        state: {type: string, enum: [pulling, ready, failed]}
        warnings: {type: array, items: {type: string}, description: What of its configuration Paddock does not use}
        replaced_at: {type: [string, "null"], format: date-time, description: When its name moved to a newer image}
        default: {type: boolean}
        done_bytes: {type: integer}
        total_bytes: {type: integer}
        error: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/Time"}
        source: {type: string}
        tenants: {type: [array, "null"], items: {type: string}}
    IpAddress: {type: string, format: ip-address, maxLength: 64, x-trim: true}
    Pin:
      type: object
      required: [id, host, address, port, tenants, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        host: {type: string}
        address: {type: string}
        port: {type: [integer, "null"]}
        tenants: {type: [array, "null"], items: {type: string}, description: Null for all}
        created_at: {$ref: "#/components/schemas/Time"}
    Worker:
      type: object
      required: [id, name, state, url, runtime, capacity, sandboxes, images, seen_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        state: {type: string, enum: [up, down, revoked]}
        draining: {type: boolean}
        leaving: {type: boolean, description: "It is saving its scopes in order to stop, or has done so and not started since"}
        enrolment_token_id: {type: [string, "null"], format: uuid, description: The token with which it enrolled itself}
        certificate_sha256: {type: [string, "null"], description: "The fingerprint of the certificate that it made for itself, which is the only one that servers accept from it"}
        disks: {type: integer, description: Scopes and memories whose files it has}
        unsaved_disks: {type: integer, description: Those of them with changes that its death would lose}
        key: {type: string}
        url: {type: [string, "null"]}
        runtime: {type: [string, "null"]}
        capacity: {type: integer}
        sandboxes: {type: integer}
        images: {type: array, items: {type: string}}
        most_memory_mb: {type: [integer, "null"], description: The most memory that one sandbox can have on it}
        free_memory_mb: {type: [integer, "null"]}
        free_disk_mb: {type: [integer, "null"], description: What it can still lend to disks. Negative if its disk is nearly full}
        protocol: {type: [integer, "null"], description: The version of the private protocol that it spoke when last heard}
        protocol_mismatch: {type: [string, "null"], description: "Null unless the servers speak another version. Then it is given no work, and this says which side to upgrade"}
        seen_at: {type: [string, "null"], format: date-time}
    EnrolmentToken:
      type: object
      required: [id, name, expires_at, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        key: {type: string, description: "For `PADDOCK_ENROLMENT_TOKEN`. It is shown only when it is made"}
        expires_at: {type: [string, "null"], format: date-time}
        created_at: {$ref: "#/components/schemas/Time"}
    Setback:
      type: object
      description: How far back a recovery goes
      properties:
        checkpoint_id: {type: [string, "null"], format: uuid}
        checkpoint_taken_at: {type: [string, "null"], format: date-time}
        checkpoint_age_seconds: {type: [integer, "null"]}
        lost_since: {type: [string, "null"], format: date-time, description: What was written from then on may be lost. Null if nothing is}
    WorkerRecovery:
      type: object
      required: [items, dry_run, more]
      properties:
        dry_run: {type: boolean}
        more: {type: boolean}
        items:
          type: array
          items:
            allOf: [{$ref: "#/components/schemas/Setback"}]
            description: One that is a recovered scope has the members of a Recovery too
            required: [tenant_id, scope_id, subject, recovered]
            properties:
              tenant_id: {$ref: "#/components/schemas/Id"}
              scope_id: {type: [string, "null"], format: uuid, description: Null for a subject's memories}
              subject: {type: [string, "null"]}
              recovered: {type: boolean}
              error: {type: string, description: Why not}
    Recovery:
      allOf: [{$ref: "#/components/schemas/Setback"}]
      type: object
      required: [scope_id, snapshot_id, snapshot_created_at, snapshot_age_seconds, memories_lost]
      properties:
        scope_id: {$ref: "#/components/schemas/Id"}
        snapshot_id: {type: [string, "null"], format: uuid}
        snapshot_created_at: {type: [string, "null"], format: date-time}
        snapshot_age_seconds: {type: [integer, "null"]}
        memories_lost: {type: boolean, description: The subject's memories had unsaved changes on that worker too}
        memories: {oneOf: [{$ref: "#/components/schemas/Setback"}, {type: "null"}], description: "If so, how far back they went"}
    Caller:
      type: object
      required: [key_id, name, role, tenant_id, tenant, subject, scope_id, owner_id, actions]
      properties:
        key_id: {$ref: "#/components/schemas/Id"}
        name: {type: [string, "null"]}
        role: {type: string}
        tenant_id: {type: [string, "null"], format: uuid}
        tenant: {type: [string, "null"]}
        subject: {type: [string, "null"]}
        scope_id: {type: [string, "null"], format: uuid}
        owner_id: {type: [string, "null"], format: uuid}
        actions: {type: array, items: {type: string}}
    Key:
      type: object
      required: [id, role, name, subject, scope_id, owner_id, expires_at, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        role: {type: string}
        name: {type: [string, "null"]}
        subject: {type: [string, "null"]}
        scope_id: {type: [string, "null"], format: uuid}
        owner_id: {type: [string, "null"], format: uuid}
        expires_at: {type: [string, "null"], format: date-time}
        created_at: {$ref: "#/components/schemas/Time"}
        key: {type: string}
    Role:
      type: object
      required: [name, allow, deny, builtin]
      properties:
        name: {type: string}
        allow: {type: array, items: {type: string}}
        deny: {type: array, items: {type: string}}
        builtin: {type: boolean}
    Subject:
      type: object
      required: [name, role, created_at]
      properties:
        name: {type: string}
        role: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/Time"}
    Decision:
      type: object
      required: [id, created_at, key_id, key_name, role, subject, scope_id, owner_id, action, operation,
        resource, decision, reason, request_id]
      properties:
        id: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        key_id: {type: [string, "null"], format: uuid}
        key_name: {type: [string, "null"]}
        role: {type: [string, "null"]}
        subject: {type: [string, "null"]}
        scope_id: {type: [string, "null"], format: uuid}
        thread_id: {type: [string, "null"], description: The scope's thread}
        owner_id: {type: [string, "null"], format: uuid}
        action: {type: string}
        operation: {type: string}
        resource: {type: string}
        decision: {type: string, enum: [allow, deny]}
        reason: {type: string}
        request_id: {type: [string, "null"]}
    Event:
      type: object
      required: [id, type, scope_id, subject, data, created_at]
      properties:
        id: {type: string}
        type: {type: string}
        scope_id: {type: [string, "null"], format: uuid}
        subject: {type: [string, "null"]}
        data: {type: object, additionalProperties: true}
        created_at: {$ref: "#/components/schemas/Time"}
    EventTypes:
      type: array
      minItems: 1
      maxItems: 64
      description: "Each is a type, a pattern such as `approval.*`, or `*`"
      items: {type: string, pattern: "^([*]|[a-z_]+[.]([a-z_]+|[*]))$", maxLength: 64, x-trim: true, x-lower: true}
    Webhook:
      type: object
      required: [id, url, types, enabled, disabled_reason, failing_since, last_error, last_delivered_at, expires_at, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        url: {type: string}
        types: {type: array, items: {type: string}}
        enabled: {type: boolean}
        disabled_reason: {type: [string, "null"], description: "`asked`, `failing`, `expired`, or `gone` if it answered 410"}
        failing_since: {type: [string, "null"], format: date-time}
        last_error: {type: [string, "null"], description: "The `error` of its last attempt"}
        last_delivered_at: {type: [string, "null"], format: date-time}
        expires_at: {type: [string, "null"], format: date-time, description: That of the key that made it. Enabling it extends this to the caller's}
        created_at: {$ref: "#/components/schemas/Time"}
        secret: {type: string, description: Only when it is made}
    Webhooks:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Webhook"}}}
    Delivery:
      type: object
      required: [event_id, type, attempt, delivered, status, error, seconds, attempted_at]
      properties:
        event_id: {type: string}
        type: {type: string}
        attempt: {type: integer, description: Counts from 1 for each event}
        delivered: {type: boolean}
        status: {type: [integer, "null"], description: Null if there was no answer}
        error: {type: [string, "null"], description: "Such as `bad_status`, `timed_out` or `private_address`"}
        seconds: {type: number}
        attempted_at: {$ref: "#/components/schemas/Time"}
    Deliveries:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Delivery"}}}
    Usage:
      type: object
      required: [cpu_seconds, memory_mb_seconds, sandbox_seconds, stored_bytes, bytes_sent, bytes_received, commands, memory_kills]
      properties:
        subject: {type: [string, "null"], description: When grouped by subject or scope}
        scope_id: {type: [string, "null"], description: "When grouped by scope. Null for a subject's memories"}
        hour: {$ref: "#/components/schemas/Time"}
        day: {type: string, description: "In UTC, as YYYY-MM-DD"}
        cpu_seconds: {type: number}
        memory_mb_seconds: {type: number, description: "MiB in use, without the file cache, times the seconds awake"}
        sandbox_seconds: {type: number, description: Running and not asleep}
        stored_bytes: {type: integer, description: "The most that each scope's files and each subject's memories took, added up"}
        bytes_sent: {type: integer}
        bytes_received: {type: integer}
        commands: {type: integer}
        memory_kills: {type: integer, description: Processes that the kernel killed for lack of memory}
    Usages:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Usage"}}}
    Sample:
      type: object
      required: [taken_at, cpus_used, cpus, memory_bytes, cache_bytes, memory_limit_bytes, processes, disk_bytes, disk_limit_bytes]
      properties:
        taken_at: {$ref: "#/components/schemas/Time"}
        cpus_used: {type: number, description: On average since the sample before. 1 is a whole processor}
        cpus: {type: number, description: "The scope's limit, as it is now"}
        memory_bytes: {type: integer, description: Without the file cache}
        cache_bytes: {type: integer}
        memory_limit_bytes: {type: integer}
        processes: {type: [integer, "null"], description: "With their threads, and Paddock's own. Null under gVisor"}
        disk_bytes: {type: integer}
        disk_limit_bytes: {type: integer}
    Samples:
      type: object
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Sample"}}}
    Lock:
      type: object
      required: [name, fencing_token, expires_at]
      properties:
        name: {type: string}
        fencing_token: {type: integer}
        expires_at: {$ref: "#/components/schemas/Time"}
        operation_id: {type: string}
        running_commands: {type: integer}
    ImageRef:
      type: object
      required: [id, name, digest]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        digest: {type: string}
    Sandbox:
      type: object
      required: [state, asleep]
      properties:
        state: {type: string, enum: [stopped, running, parked]}
        asleep: {type: boolean, description: "It is parked with its processes frozen, and the next call wakes them"}
    Scope:
      type: object
      required: [id, thread_id, subject, shared, state, revision, primary_owner_id, primary_thread_id, image,
        profile, limits, network, skills, memories, metadata, idle_seconds, expires_at, sandbox,
        created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        thread_id: {type: string}
        subject: {type: [string, "null"]}
        shared: {type: boolean}
        state: {type: string, enum: [provisioning, active, deleting, deleted]}
        revision: {type: integer}
        primary_owner_id: {$ref: "#/components/schemas/Id"}
        primary_thread_id: {type: string}
        image: {$ref: "#/components/schemas/ImageRef"}
        profile: {type: string, enum: [standard, strict]}
        limits: {$ref: "#/components/schemas/Limits"}
        network: {$ref: "#/components/schemas/Network"}
        skills: {type: [array, "null"], items: {type: string}}
        secrets: {type: array, items: {type: string}}
        memories: {type: boolean}
        sudo: {type: boolean}
        metadata: {type: object, additionalProperties: true}
        idle_seconds: {type: integer}
        paused: {type: boolean}
        on_expiry: {$ref: "#/components/schemas/OnExpiry"}
        auto_resume: {type: boolean}
        headers:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [host, name, secret, format]
            properties:
              host: {type: string}
              name: {type: string}
              secret: {type: [string, "null"]}
              format: {type: [string, "null"]}
        worker_down: {type: boolean, description: The worker that has its disk has been silent for 15 seconds or was revoked}
        expires_at: {type: [string, "null"], format: date-time}
        from_snapshot: {type: [string, "null"], format: uuid}
        template:
          type: [object, "null"]
          description: What it started from, which may have been deleted since
          required: [id, name, version]
          properties:
            id: {$ref: "#/components/schemas/Id"}
            name: {type: string}
            version: {type: integer}
        checkpoint:
          type: [object, "null"]
          description: What the scope would wake from on another worker
          required: [id, taken_at, current]
          properties:
            id: {$ref: "#/components/schemas/Id"}
            taken_at: {$ref: "#/components/schemas/Time"}
            current: {type: boolean, description: "Nothing has changed since, in its memories either, no process is awake that could change it, and its worker had no command's result left to report when it was taken"}
        save_error:
          type: [object, "null"]
          description: Why the scope, or its memories, are not being saved
          required: [code, detail, since]
          properties:
            code: {type: string}
            detail: {type: string}
            since: {$ref: "#/components/schemas/Time"}
        sandbox: {$ref: "#/components/schemas/Sandbox"}
        created_at: {$ref: "#/components/schemas/Time"}
    Owner:
      type: object
      required: [id, scope_id, thread_id, kind, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        thread_id: {type: string}
        kind: {type: string, enum: [primary, subagent, borrower]}
        created_at: {$ref: "#/components/schemas/Time"}
    Lease:
      type: object
      required: [scope_id, owner_id, holder, expires_at]
      properties:
        scope_id: {$ref: "#/components/schemas/Id"}
        owner_id: {$ref: "#/components/schemas/Id"}
        holder: {type: string}
        expires_at: {$ref: "#/components/schemas/Time"}
    Refusal:
      type: object
      required: [host, port, reason, approval_id, note]
      properties:
        host: {type: string}
        port: {type: integer}
        method: {type: string, description: "With `path`, only if a request was refused, and not its connection"}
        path: {type: string}
        reason: {type: string, description: "One of the reasons in docs/network.md, such as denied or approval_pending"}
        approval_id: {type: [string, "null"], format: uuid}
        note: {type: [string, "null"], description: The reason that the person gave for denying it}
    Command:
      type: object
      required: [id, scope_id, subject, owner_id, command, state, exit_code, oom_killed, truncated, error,
        approvals, timeout_seconds, started_at, finished_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        subject: {type: [string, "null"]}
        owner_id: {$ref: "#/components/schemas/Id"}
        command: {type: string}
        state: {type: string, enum: [running, exited, timed_out, cancelled, failed, lost]}
        exit_code: {type: [integer, "null"]}
        oom_killed: {type: boolean}
        restarted: {type: boolean, description: "The sandbox lost processes since the scope's last command. For a cell: its context lost its state"}
        limits_hit:
          type: array
          description: The limits that the sandbox ran into while the command ran, whatever its exit code
          items: {type: string, enum: [memory, pids, disk, output]}
        notice: {type: [string, "null"], description: "One line for a model about `refusals`, `limits_hit` and `restarted`"}
        truncated: {type: boolean}
        error: {type: [string, "null"]}
        approvals: {type: array, items: {type: string}}
        refusals:
          type: array
          maxItems: 20
          description: The destinations that the proxy refused it or still held, each with its latest reason
          items: {$ref: "#/components/schemas/Refusal"}
        timeout_seconds: {type: number, description: "0 for a service's run, which has no timeout"}
        service: {type: [string, "null"], description: The service that it is a run of}
        started_at: {$ref: "#/components/schemas/Time"}
        finished_at: {type: [string, "null"], format: date-time}
        stdout: {type: [string, "null"]}
        stderr: {type: [string, "null"]}
        thread_id: {type: [string, "null"], description: "Only in lists: its scope's thread. Null once its subject is offboarded"}
        output_capped: {type: boolean, description: "Its output passed the cap. No more is stored until it ends, and then the last 64 KiB"}
        output_pruned: {type: boolean, description: "Its output was removed, for its age or to keep within the tenant's quotas"}
        pty: {type: boolean}
        pid: {type: [integer, "null"], description: Null until it has been asked for}
        last_event_id: {type: string, description: As Last-Event-ID it skips the output so far}
        context: {type: string, description: "Only a cell has this and what follows"}
        language: {type: string}
        execution_count: {type: [integer, "null"], description: Its number among its kernel's cells}
        results:
          type: [array, "null"]
          description: What it displayed and its value. Like `stdout`, this and what follows are its output
          items: {$ref: "#/components/schemas/CellResult"}
        main_result: {type: [integer, "null"], description: The index in `results` of its last expression's value}
        exception:
          type: [object, "null"]
          required: [name, value, traceback]
          properties:
            name: {type: string}
            value: {type: string}
            traceback: {type: string}
    CellResult:
      type: object
      description: "One thing in several forms, by MIME type: text, base64 for a binary type, or a value for a JSON type"
      additionalProperties: true
    Context:
      type: object
      required: [name, scope_id, language, cwd, user, created_at, restarted_at]
      properties:
        name: {type: string}
        scope_id: {$ref: "#/components/schemas/Id"}
        language: {type: string}
        cwd: {type: string}
        user: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/Time"}
        restarted_at: {type: [string, "null"], format: date-time, description: When its restart was last asked for}
    Service:
      type: object
      required: [name, scope_id, command, port, cwd, user, shell, state, command_id, restarts, created_at]
      properties:
        name: {type: string}
        scope_id: {$ref: "#/components/schemas/Id"}
        command: {type: string}
        port: {type: [integer, "null"]}
        cwd: {type: [string, "null"]}
        user: {type: [string, "null"]}
        shell: {type: [string, "null"]}
        state: {type: string, enum: [starting, running, ready, restarting, stopped]}
        command_id: {type: [string, "null"], description: Its latest run}
        restarts: {type: integer, description: How often a run ended and was replaced while the sandbox stayed up}
        created_at: {$ref: "#/components/schemas/Time"}
    File:
      type: object
      required: [path, kind]
      properties:
        path: {type: string}
        path_base64: {type: string}
        kind: {type: string, description: "`regular`, `directory`, `symlink` or `special`"}
        size: {type: integer}
        mode: {type: integer, description: The permission bits}
        modified_at: {$ref: "#/components/schemas/Time"}
        owner: {type: string}
        group: {type: string}
        symlink_target: {type: string}
        resolved_target: {type: string, description: The absolute path that a link finally leads to; absent if it dangles}
        metadata: {type: object, additionalProperties: {type: string}, description: Absent if it has none}
        target_kind: {type: string, description: The kind of what a link leads to; absent if it dangles}
        created: {type: boolean, description: Whether mkdir made it}
    Lines:
      type: object
      required: [content, encoding, total_lines, next_offset]
      properties:
        content: {type: string}
        encoding: {type: string, enum: [utf-8, base64], description: That of `content`}
        file_encoding:
          type: string
          enum: [utf-16le, utf-16be, utf-32le, utf-32be, latin-1]
          description: What the text was decoded from; absent for UTF-8. `latin-1` says that a line of this page was not UTF-8
        malformed: {type: boolean, description: "Some bytes of the file are not valid in the encoding of its mark, and show as U+FFFD"}
        total_lines: {type: [integer, "null"]}
        next_offset: {type: [integer, "null"]}
        truncated: {type: boolean}
    Edit:
      type: object
      required: [occurrences]
      properties:
        occurrences: {type: integer}
    Unpacked:
      type: object
      required: [entries, skipped]
      properties:
        entries: {type: integer}
        skipped: {type: integer, description: Special files}
    Found:
      type: object
      required: [truncated]
      properties:
        truncated: {type: boolean}
        unreadable: {type: integer, description: Files and folders that could not be opened}
    Match:
      type: object
      required: [path, line, text]
      properties:
        path: {type: string}
        line: {type: integer}
        text: {type: string}
        path_base64: {type: string}
    Secret:
      type: object
      additionalProperties: false
      required: [name, subject, hosts, header, format, basic_user, env, metadata, version, created_at, updated_at, last_used_at]
      properties:
        metadata: {$ref: "#/components/schemas/Labels"}
        version: {type: integer, description: How many times it has been stored}
        name: {type: string}
        subject: {type: [string, "null"]}
        hosts: {type: array, items: {type: string}}
        header: {type: string}
        format: {type: [string, "null"]}
        basic_user: {type: [string, "null"]}
        env: {type: [string, "null"]}
        created_at: {$ref: "#/components/schemas/Time"}
        updated_at: {$ref: "#/components/schemas/Time"}
        last_used_at: {type: [string, "null"], format: date-time, description: "When a request last carried it, to within a minute"}
    Skill:
      type: object
      required: [name, subject, enabled, digest, size, unpacked_size, error, created_at]
      properties:
        name: {type: string}
        subject: {type: [string, "null"]}
        enabled: {type: boolean}
        digest: {type: string}
        size: {type: integer, description: Of the tar}
        unpacked_size: {type: [integer, "null"], description: What it takes of a worker's disk. Null just after an upgrade}
        folder: {type: [string, "null"], description: "The tar's one top folder, if sandboxes see its contents as the skill"}
        error: {type: [string, "null"], description: Why it does not unpack. No scope sees such a skill}
        created_at: {$ref: "#/components/schemas/Time"}
    Approval:
      type: object
      required: [id, scope_id, thread_id, subject, command_id, command, host, port, state, decision, decided_by,
        decided_at, decided_key_id, decided_role, by_rule, grant, reason, temporary_seconds, waiting, other_commands,
        held_until, created_at, expires_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        thread_id: {type: string}
        subject: {type: [string, "null"]}
        command_id: {type: [string, "null"], format: uuid}
        command:
          type: [string, "null"]
          description: The first 4,096 characters of the command that has waited longest, or if none waits, that waited last
        waiting: {type: integer, description: How many commands have a connection held now}
        other_commands:
          type: array
          description: The next three commands that wait
          items:
            type: object
            required: [command_id, command]
            properties:
              command_id: {type: [string, "null"], format: uuid}
              command: {type: [string, "null"]}
        host: {type: string}
        port: {type: integer}
        method: {type: [string, "null"], description: "Null if it is for the whole host. Otherwise a yes covers this method and `path` alone"}
        path: {type: [string, "null"], description: "In its normal form, without the query"}
        secrets: {type: array, items: {type: string}, description: The names of the secrets that the request would carry}
        state: {type: string, enum: [pending, decided, expired, stale]}
        decision: {type: [string, "null"]}
        decided_by: {type: [string, "null"], description: "The key's name, subject or id, or `policy` if no person decided"}
        decided_key_id: {type: [string, "null"], format: uuid}
        decided_role: {type: [string, "null"]}
        on_behalf_of: {type: [string, "null"], description: For whom the key said that it decided}
        by_rule: {type: boolean, description: "A change of rules settled it, and made no grant"}
        grant:
          type: [object, "null"]
          required: [id, state, ends_at]
          properties:
            id: {$ref: "#/components/schemas/Id"}
            state: {type: string, enum: [live, expired, revoked, scope_deleted, used]}
            ends_at: {type: [string, "null"], format: date-time}
        decided_at: {type: [string, "null"], format: date-time}
        reason: {type: [string, "null"]}
        temporary_seconds: {type: integer, description: "How long `allow_temporary` would grant; once it has ended, as it was then"}
        held_until: {type: string, format: date-time, description: "When the last hold ends, or ended"}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Grant:
      type: object
      required: [id, scope_id, approval_id, host, port, created_at, expires_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        approval_id: {$ref: "#/components/schemas/Id"}
        host: {type: string}
        port: {type: integer}
        method: {type: [string, "null"], description: "With `path`, the only requests that it allows. Null if it is for the whole host"}
        path: {type: [string, "null"]}
        once: {type: boolean, description: It ends at its first use}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {type: [string, "null"], format: date-time}
    Snapshot:
      type: object
      required: [id, scope_id, subject, revision, schema_version, root, strict, config_revision, grant_revision,
        git_revision, git_index_revision, git_error, skipped, skipped_count, entries, bytes, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        subject: {type: [string, "null"]}
        revision: {type: string}
        schema_version: {type: integer}
        root: {type: string}
        strict: {type: boolean}
        config_revision: {type: string}
        grant_revision: {type: string}
        git_revision: {type: [string, "null"], description: "A commit, or `unborn`; null outside a repository"}
        git_index_revision: {type: [string, "null"]}
        git_error: {type: [string, "null"], description: Why the repository could not be read}
        skipped: {type: array, items: {type: string}, description: The first 100 special files}
        skipped_count: {type: integer}
        entries: {type: integer}
        bytes: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
    SnapshotEntry:
      type: object
      required: [path, kind, mode, size, content_digest, symlink_target, git_state, dirty]
      properties:
        path: {type: string}
        path_base64: {type: string}
        kind: {type: string, enum: [directory, regular, symlink, missing]}
        mode: {type: integer}
        size: {type: integer}
        content_digest: {type: [string, "null"]}
        symlink_target: {type: [string, "null"]}
        symlink_target_base64: {type: string}
        git_state: {type: string, enum: [none, tracked, untracked]}
        dirty: {type: boolean}
    Change:
      type: object
      required: [path, change, kind]
      properties:
        path: {type: string}
        path_base64: {type: string}
        change: {type: string, enum: [added, modified, deleted]}
        kind: {type: string, enum: [directory, regular, symlink]}
        mode: {type: integer, description: "Its permission bits; if it was deleted, those that it had. A link has none"}
        symlink_target: {type: string}
        symlink_target_base64: {type: string}
        old_kind: {type: string, enum: [directory, regular, symlink], description: "Like each `old_` member, only if it was modified and this differs"}
        old_mode: {type: integer}
        old_symlink_target: {type: string}
        old_symlink_target_base64: {type: string}
        folded: {type: integer, description: The item stands for this many changes in the folder}
    Changes:
      type: object
      required: [items, truncated]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Change"}}
        truncated: {type: boolean, description: There is a further page}
        next: {type: [string, "null"]}
        total: {type: integer, description: "The changes on all pages, folded or not"}
        excluded: {type: integer, description: The changes that `exclude` and `gitignore` left out}
    Merged:
      type: object
      required: [items, truncated, dry_run]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/Change"}, description: What the merge changes here}
        truncated: {type: boolean}
        dry_run: {type: boolean}
    Restored:
      type: object
      required: [scope_id]
      properties:
        scope_id: {$ref: "#/components/schemas/Id"}
        snapshot_id: {$ref: "#/components/schemas/Id"}
        checkpoint_id: {$ref: "#/components/schemas/Id"}
    Preview:
      type: object
      required: [id, scope_id, key_id, url, expires_at, created_at, port, public]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        key_id: {$ref: "#/components/schemas/Id"}
        url: {type: [string, "null"], description: A secret. Null for a key that could not have made it}
        expires_at: {$ref: "#/components/schemas/Time"}
        created_at: {$ref: "#/components/schemas/Time"}
        port: {type: integer}
        public: {type: boolean}
    Link:
      type: object
      required: [id, scope_id, key_id, url, expires_at, created_at, path, method, max_bytes]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        key_id: {$ref: "#/components/schemas/Id"}
        url: {type: [string, "null"], description: A secret. Null for a key that could not have made it}
        expires_at: {$ref: "#/components/schemas/Time"}
        created_at: {$ref: "#/components/schemas/Time"}
        path: {type: string}
        method: {type: string, enum: [GET, PUT]}
        max_bytes: {type: [integer, "null"]}
    Checkpoint:
      type: object
      required: [id, scope_id, automatic, taken_at, size_bytes]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        scope_id: {$ref: "#/components/schemas/Id"}
        automatic: {type: boolean, description: Only the newest three of these are kept}
        taken_at: {$ref: "#/components/schemas/Time"}
        size_bytes: {type: integer, description: "Of its files, before compression and sharing"}
    Template:
      type: object
      required: [id, name, version, subject, from_scope, image, profile, sudo, limits, network, variables, services, size_bytes, fetched,
        private, expires_at, created_at]
      properties:
        private: {type: boolean}
        expires_at: {type: [string, "null"], format: date-time}
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        version: {type: integer}
        subject: {type: [string, "null"], description: Whose alone it is. Null means that it is the whole tenant's}
        from_scope: {type: [string, "null"], format: uuid, description: Null if the key may not see that scope}
        image: {$ref: "#/components/schemas/ImageRef"}
        profile: {type: string, enum: [standard, strict]}
        sudo: {type: boolean}
        limits: {$ref: "#/components/schemas/Limits"}
        network: {$ref: "#/components/schemas/Network"}
        variables: {type: array, items: {type: string}, description: The names in its `env`}
        services: {type: array, items: {type: string}}
        size_bytes: {type: integer, description: "Of its files, before compression and sharing"}
        fetched: {type: boolean, description: Every worker that could get a scope of it has fetched it ahead}
        created_at: {$ref: "#/components/schemas/Time"}
    Page: {type: object, required: [next], properties: {next: {type: [string, "null"]}}}
    Templates:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Template"}}}
    Tenants:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Tenant"}}}
    Images:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Image"}}}
    Pins:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Pin"}}}
    Workers:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Worker"}}}
    EnrolmentTokens:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/EnrolmentToken"}}}
    Keys:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Key"}}}
    Roles:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Role"}}}
    Subjects:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Subject"}}}
    Decisions:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Decision"}}}
    Events:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Event"}}}
    Locks:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Lock"}}}
    Snapshots:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}}
    Checkpoints:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}}
    Previews:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Preview"}}}
    Links:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Link"}}}
    SnapshotEntries:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/SnapshotEntry"}}}
    Scopes:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Scope"}}}
    Owners:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Owner"}}}
    Commands:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Command"}}}
    Contexts:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Context"}}}
    Services:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Service"}}}
    Secrets:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Secret"}}}
    Skills:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Skill"}}}
    Approvals:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Approval"}}}
    Grants:
      allOf: [{$ref: "#/components/schemas/Page"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Grant"}}}
    Files:
      allOf: [{$ref: "#/components/schemas/Found"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/File"}}}
    Matches:
      allOf: [{$ref: "#/components/schemas/Found"}]
      required: [items]
      properties: {items: {type: array, items: {$ref: "#/components/schemas/Match"}}}
