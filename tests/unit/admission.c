/* What the server makes of the database's answers: their envelope, and an admission. */
/* Links: server/database/result.c server/workers/admission.c server/workers/worker_address.c */
#include "tap.h"

#include "paddock/base/json.h"
#include "paddock/base/memory.h"
#include "server/database/result.h"
#include "server/workers/admission.h"

/* JSON, with ' in place of ". */
static json_t *load(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return must(json_loads(copy, JSON_DECODE_ANY, NULL));
}

static json_t *whole_admission(void)
{
    return load("{'worker': {'key_id': 'w', 'url': 'http://w', 'up': true}, 'as_of': 7, 'stamp': 's',"
                " 'sandbox': {'env': {}}, 'interactive': true}");
}

static bool is_refused(const json_t *more, json_t *cached)
{
    struct admission admission;
    struct error err;
    return admission_parse(more, cached, &admission, &err) && error_status(err.code) == 500;
}

static void test_good_admissions(json_t *cached)
{
    json_auto_t *more = whole_admission();
    struct admission admission = {0};
    struct error err;
    ok(!admission_parse(more, cached, &admission, &err), "a whole admission is taken");
    is_str(admission.worker.key_id, "w", "its worker's key");
    is_str(admission.worker.url, "http://w", "its worker's URL");
    ok(admission.worker.up, "its worker is up");
    is_int(admission.as_of, 7, "its as_of");
    is_str(admission.stamp, "s", "its stamp");
    ok(admission.sandbox == json_get(more, "sandbox"), "its description wins over the cached one");

    json_auto_t *brief = load("{'worker': {'key_id': 'w', 'url': null, 'up': false}, 'as_of': 8}");
    ok(!admission_parse(brief, cached, &admission, &err), "one without a description is taken");
    ok(admission.sandbox == cached && !admission.stamp, "it has the cached description");
    ok(!admission.worker.url && !admission.worker.up, "a revoked worker has no URL");
    ok(is_refused(brief, NULL), "it is refused if nothing is cached");
}

/* Each member in turn is left out, and then given a value of each other type. */
static void test_bad_admissions(json_t *cached)
{
    static const char *const members[][2] = {{NULL, "worker"},  {NULL, "as_of"},      {NULL, "stamp"},
                                             {NULL, "sandbox"}, {"worker", "key_id"}, {"worker", "url"},
                                             {"worker", "up"},  {"sandbox", "env"}};
    static const char *const values[] = {"null", "true", "1", "1.5", "'x'", "[]", "{}"};
    for (size_t i = 0; i < COUNT(members); i++) {
        json_auto_t *more = whole_admission();
        const char *name = members[i][1];
        json_t *holder = members[i][0] ? json_get(more, members[i][0]) : more;
        json_auto_t *right = json_take(holder, name);
        ok(is_refused(more, cached), "%s may not be missing", name);
        for (size_t j = 0; j < COUNT(values); j++) {
            json_auto_t *wrong = load(values[j]);
            if (json_typeof(wrong) == json_typeof(right) || (json_is_null(wrong) && !strcmp(name, "url")))
                continue;
            json_object_set(holder, name, wrong);
            ok(is_refused(more, cached), "%s may not be %s", name, values[j]);
        }
    }
    ok(is_refused(NULL, cached), "a result with no `more` is no admission");
}

static void test_envelopes(void)
{
    static const char *const bad[] = {"[]",
                                      "{'efects': 'scope:1'}",
                                      "{'effects': ['scope:1']}",
                                      "{'status': '200'}",
                                      "{'status': 600}",
                                      "{'more': []}",
                                      "{'more': {'replayed': 1}}",
                                      "{'more': {'with_poke': 'x'}}"};
    struct result result = {0};
    struct error err;
    json_auto_t *whole = load(
        "{'status': 201, 'body': [], 'effects': ' scope:1', 'more': {'replayed': true, 'with_poke': {}}}");
    ok(!result_parse(whole, &result, &err), "a whole envelope is taken");
    is_int(result.status, 201, "its status");
    is_str(result.effects, " scope:1", "its effects");
    ok(json_is_array(result.body) && result.replayed && result.poke_policy, "its other members");

    json_auto_t *nulls = load("{'status': null, 'body': null, 'effects': null, 'more': null}");
    ok(!result_parse(nulls, &result, &err), "an envelope of nulls is taken");
    ok(!result.status && !result.body && !result.effects && !result.more && !result.replayed,
       "it holds nothing");

    for (size_t i = 0; i < COUNT(bad); i++) {
        json_auto_t *answer = load(bad[i]);
        is_str(result_parse(answer, &result, &err) ? err.code : NULL, "internal", "%s is refused", bad[i]);
    }
}

int main(void)
{
    json_auto_t *cached = load("{'env': {}}");
    test_good_admissions(cached);
    test_bad_admissions(cached);
    test_envelopes();
    return tap_done();
}
