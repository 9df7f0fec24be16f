#include "server/api/files/shape.h"

#include "paddock/base/error_json.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <string.h>

const struct shape shape_nothing[] = {{0}};

const struct shape shape_entry[] = {
    {"path", JSON_STRING, SHAPE_REQUIRED},           {"path_base64", JSON_STRING, SHAPE_OPTIONAL},
    {"kind", JSON_STRING, SHAPE_REQUIRED},           {"size", JSON_INTEGER, SHAPE_REQUIRED},
    {"mode", JSON_INTEGER, SHAPE_REQUIRED},          {"modified_at", JSON_STRING, SHAPE_REQUIRED},
    {"owner", JSON_STRING, SHAPE_REQUIRED},          {"group", JSON_STRING, SHAPE_REQUIRED},
    {"symlink_target", JSON_STRING, SHAPE_OPTIONAL}, {"target_kind", JSON_STRING, SHAPE_OPTIONAL},
    {"created", JSON_TRUE, SHAPE_OPTIONAL},          {"resolved_target", JSON_STRING, SHAPE_OPTIONAL},
    {"metadata", JSON_OBJECT, SHAPE_TEXTS},          {0},
};

bool shape_is_texts(const json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value)
        if (!json_is_string(value))
            return false;
    return json_is_object(object);
}

json_t *shape_copy(const struct shape *shape, const json_t *object)
{
    json_auto_t *copy = json_object();
    for (; shape->name; shape++) {
        json_t *value = json_get(object, shape->name);
        if (!value && shape->presence == SHAPE_REQUIRED)
            return NULL;
        if (value &&
            ((json_is_false(value) ? JSON_TRUE : json_typeof(value)) != shape->type ||
             json_integer_value(value) < 0 || (shape->presence == SHAPE_TEXTS && !shape_is_texts(value))))
            return NULL;
        if (value || shape->presence == SHAPE_NULLABLE)
            json_object_set(copy, shape->name, value ? value : json_null());
    }
    return json_incref(copy);
}

int shape_error(const json_t *head, struct error *err)
{
    static const char *const codes[] = {"invalid_request",   "invalid_path",     "invalid_pattern",
                                        "permission_denied", "file_not_found",   "is_directory",
                                        "not_a_directory",   "string_not_found", "multiple_occurrences",
                                        "too_large",         "quota_exceeded",   "rate_limited",
                                        "disk_full",         "no_capacity",      "worker_unavailable",
                                        "conflict",          "binary_file",      "outcome_unknown"};
    if (!error_from_json(head, err))
        return 0;
    for (size_t i = 0; i < COUNT(codes); i++)
        if (!strcmp(codes[i], err->code))
            return -1;
    return fail(err, "worker_unavailable", "%s", err->detail);
}
