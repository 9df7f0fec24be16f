#include "server/call/contract.h"

#include "paddock/base/embedded.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "server/call/validate.h"

#include <ctype.h>
#include <string.h>
#include <unistr.h>
#include <yaml.h>

/* For each route, by its place in the table: {"body": schema, "params": {our name: parameter}}. */
static json_t *operations;

// NOLINTBEGIN(misc-no-recursion): the document is our own, and has no cycles
static json_t *from_yaml(yaml_document_t *document, const yaml_node_t *node)
{
    json_t *value;
    if (node->type == YAML_SEQUENCE_NODE) {
        value = json_array();
        for (yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
             item++)
            json_array_append_new(value, from_yaml(document, yaml_document_get_node(document, *item)));
    } else if (node->type == YAML_MAPPING_NODE) {
        value = json_object();
        for (yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
             pair++)
            json_object_set_new(value, (char *)yaml_document_get_node(document, pair->key)->data.scalar.value,
                                from_yaml(document, yaml_document_get_node(document, pair->value)));
    } else {
        const char *text = (char *)node->data.scalar.value;
        value = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? json_loads(text, JSON_DECODE_ANY, NULL)
                                                                   : NULL;
        value = value ? value : json_string(text);
    }
    return value;
}

/* Puts in place of each "#/components/KIND/NAME" what it refers to, or notes it as "dangling". */
static void resolve(json_t *components, json_t *value)
{
    const char *name;
    json_t *member;
    size_t i;
    json_auto_t *reference = json_take(value, "$ref");
    char kind[32], target[64];
    if (reference && sscanf(json_string_value(reference), "#/components/%31[^/]/%63s", kind, target) == 2) {
        json_t *found = json_get(json_get(components, kind), target);
        if (!found)
            json_object_set(components, "dangling", reference);
        resolve(components, found);
        json_object_update_missing(value, found);
    }
    json_object_foreach (value, name, member)
        resolve(components, member);
    json_array_foreach (value, i, member)
        resolve(components, member);
}
// NOLINTEND(misc-no-recursion)

static json_t *load_document(void)
{
    const struct embedded *file = embedded_find("docs/openapi.yaml");
    yaml_parser_t parser;
    yaml_document_t document;
    json_t *value = NULL;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, (const unsigned char *)file->data, file->size);
    if (yaml_parser_load(&parser, &document)) {
        value = from_yaml(&document, yaml_document_get_root_node(&document));
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    return value;
}

static char *snake_case(const char *name)
{
    char *copy = xstrdup(name);
    for (char *c = copy; *c; c++)
        *c = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
    return copy;
}

static json_t *summarize(const struct route *route, const json_t *operation)
{
    size_t i;
    json_t *parameter, *params = json_object();
    json_array_foreach (json_get(operation, "parameters"), i, parameter) {
        AUTO_FREE char *name = snake_case(json_str(parameter, "name"));
        json_object_set(params, name, parameter);
    }
    json_t *content = json_get(json_get(operation, "requestBody"), "content");
    return json_pack("{s:o,s:O*}", "params", params, "body",
                     json_get(json_get(content, "application/json"), "schema"));
}

int contract_open(struct error *err)
{
    json_auto_t *document = load_document();
    resolve(json_get(document, "components"), json_get(document, "paths"));
    const char *dangling = json_text(json_get(document, "components"), "dangling");
    if (dangling)
        return fail(err, "internal", "docs/openapi.yaml has no %s", dangling);
    operations = json_array();
    for (const struct route *route = route_table(); route->path; route++) {
        AUTO_FREE char *method = snake_case(route->method);
        const json_t *operation = json_get(json_get(json_get(document, "paths"), route->path), method);
        if (!(route->flags & ROUTE_FOREIGN) && !json_is(operation, "operationId", route->operation))
            return fail(err, "internal", "docs/openapi.yaml does not have %s %s as %s", route->method,
                        route->path, route->operation);
        json_array_append_new(operations, summarize(route, operation));
    }
    return 0;
}

void contract_close(void)
{
    validate_close();
    json_decref(TAKE(operations));
}

static json_t *parameters_of(const struct route *route)
{
    return json_get(json_array_get(operations, route_index(route)), "params");
}

/* The schema of the route's JSON body; NULL if it takes none. */
static json_t *body_schema(const struct route *route)
{
    return json_get(json_array_get(operations, route_index(route)), "body");
}

struct gathering {
    const struct route *route;
    json_t *params;
    struct error *err;
};

static int gather_query(void *arg, const char *name, const char *encoded)
{
    struct gathering *to = arg;
    const json_t *parameter = json_get(parameters_of(to->route), name);
    if (!json_is(parameter, "in", "query"))
        return fail(to->err, "invalid_request",
                    "The query parameter \"%.64s\" is not known here; check its spelling in /openapi.yaml.",
                    name);
    bool repeatable = json_is(json_get(parameter, "schema"), "type", "array");
    if (json_get(to->params, name) && !repeatable)
        return fail(to->err, "invalid_request", "The query parameter \"%s\" is given twice.", name);
    /* Forms and clients send an unset parameter as an empty one. An unset subject would mean everyone. */
    if (!*encoded && !strcmp(name, "subject"))
        return fail(
            to->err, "invalid_request",
            "\"subject\" is empty. Name a subject, or leave the parameter out to mean the whole tenant.");
    if (!*encoded && !json_flag(parameter, "required"))
        return 0;
    json_auto_t *value = route_decode(encoded, strlen(encoded));
    if (repeatable) {
        if (!json_get(to->params, name))
            json_object_set_new(to->params, name, json_array());
        return json_array_append(json_get(to->params, name), value);
    }
    const char *bytes = json_string_value(value);
    size_t size = json_string_length(value);
    /* A file's name is bytes. */
    if (json_is(json_get(parameter, "schema"), "format", "sandbox-path") &&
        u8_check((const uint8_t *)bytes, size)) {
        json_object_set_new(to->params, "path_base64", json_base64(bytes, size));
        return json_object_set_new(to->params, name, json_from_bytes(bytes, size));
    }
    return json_object_set(to->params, name, value);
}

int contract_gather(const struct route *route, const struct http_request *http, json_t *params,
                    struct error *err)
{
    const char *name, *header;
    json_t *parameter;
    json_object_foreach (parameters_of(route), name, parameter)
        if (json_is(parameter, "in", "header") && (header = http_header(http, json_str(parameter, "name"))))
            json_object_set_new(params, name, json_string_nocheck(header));
    return route->flags & ROUTE_FOREIGN
               ? 0
               : http_query(http, gather_query, &(struct gathering){route, params, err});
}

static int check_parameter(const json_t *parameter, json_t *params, const char *name, struct error *err)
{
    const json_t *schema = json_get(parameter, "schema");
    json_auto_t *value = json_take(params, name);
    if (!value)
        value = json_incref(json_get(schema, "default"));
    if (!value)
        return json_flag(parameter, "required")
                   ? fail(err, "invalid_request", "The parameter \"%s\" is required.", name)
                   : 0;
    validate_convert(schema, &value);
    if (!validate(schema, &value, json_str(parameter, "name"), err))
        return json_object_set(params, name, value);
    if (json_is(parameter, "in", "path") && (!strcmp(name, "id") || !strcmp(name, "scope")))
        return fail(err, "not_found", "The %s in the path is not a UUID, so there is no such thing.", name);
    return -1;
}

int contract_check_params(const struct route *route, json_t *params, struct error *err)
{
    const char *name;
    json_t *parameter;
    json_object_foreach (parameters_of(route), name, parameter)
        if (check_parameter(parameter, params, name, err))
            return -1;
    return 0;
}

int contract_check(const struct route *route, json_t *params, json_t **body, struct error *err)
{
    if (contract_check_params(route, params, err))
        return -1;
    const json_t *schema = body_schema(route);
    json_auto_t *nothing =
        schema ? NULL : json_pack("{s:s,s:b}", "type", "object", "additionalProperties", false);
    return validate(schema ? schema : nothing, body, "", err);
}
