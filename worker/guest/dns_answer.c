#include "worker/guest/dns_answer.h"

#include "paddock/protocol/guest.h"
#include "paddock/protocol/local_request.h"
#include "worker/guest/stand_in.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define TTL_SECONDS 60
#define REVERSE_ZONE "in-addr.arpa"
/* In the third and fourth bytes of a header */
#define IS_REPLY 0x80
#define OPCODE 0x78
#define AUTHORITATIVE 0x04
#define RECURSION_DESIRED 0x01
#define RECURSION_AVAILABLE 0x80

struct question {
    char name[NS_MAXCDNAME]; /* in lower case, with no final dot */
    bool is_host;            /* it has only what a host's name may */
    int type, class;
    size_t end; /* in the query */
};

struct record {
    int type; /* 0 for none */
    uint8_t data[NS_MAXCDNAME];
    size_t size;
};

static bool read_question(const uint8_t *query, size_t size, struct question *question)
{
    size_t at = NS_HFIXEDSZ, length = 0;
    question->is_host = true;
    while (at < size && query[at]) {
        size_t label = query[at++];
        if (label > NS_MAXLABEL || at + label > size || at + label - NS_HFIXEDSZ >= NS_MAXCDNAME)
            return false;
        if (length)
            question->name[length++] = '.';
        for (; label; label--, at++) {
            question->is_host &= isalnum(query[at]) || query[at] == '-' || query[at] == '_';
            question->name[length++] = (char)tolower(query[at]);
        }
    }
    question->name[length] = '\0';
    question->end = at + 1 + NS_QFIXEDSZ;
    if (question->end > size)
        return false;
    question->type = query[at + 1] << 8 | query[at + 2];
    question->class = query[at + 3] << 8 | query[at + 4];
    return query[4] == 0 && query[5] == 1;
}

static bool is_within(const char *name, const char *zone)
{
    size_t size = strlen(name), zone_size = strlen(zone);
    return size >= zone_size && !strcmp(name + size - zone_size, zone) &&
           (size == zone_size || name[size - zone_size - 1] == '.');
}

static bool can_exist(const struct question *question)
{
    const char *dot = strrchr(question->name, '.'), *last = dot ? dot + 1 : question->name;
    return question->is_host && last[strspn(last, "0123456789")] && !is_within(question->name, "invalid");
}

/* The name whose stand-in D.C.B.A.in-addr.arpa spells, or NULL. */
static const char *reverse(const char *name)
{
    char digits[INET_ADDRSTRLEN + 1];
    struct in_addr backwards;
    int size = snprintf(digits, sizeof digits, "%.*s", (int)(strlen(name) - strlen(REVERSE_ZONE)), name);
    if (size == 0 || size >= (int)sizeof digits)
        return NULL;
    digits[size - 1] = '\0';
    return inet_pton(AF_INET, digits, &backwards) == 1
               ? stand_in_name(__builtin_bswap32(ntohl(backwards.s_addr)))
               : NULL;
}

static void set_name(struct record *record, const char *name)
{
    record->type = ns_t_ptr;
    for (size_t label; (label = strcspn(name, ".")); name += label + (name[label] == '.')) {
        record->data[record->size] = (uint8_t)label;
        memcpy(record->data + record->size + 1, name, label);
        record->size += label + 1;
    }
    record->data[record->size++] = 0;
}

/* A name has an IPv4 address and nothing else. */
static ns_rcode look_up(const struct question *question, struct record *record)
{
    if (question->class != ns_c_in)
        return ns_r_refused;
    if (!can_exist(question))
        return ns_r_nxdomain;
    if (is_within(question->name, REVERSE_ZONE) || is_within(question->name, "ip6.arpa")) {
        const char *name = is_within(question->name, REVERSE_ZONE) ? reverse(question->name) : NULL;
        if (name && question->type == ns_t_ptr)
            set_name(record, name);
        return name ? ns_r_noerror : ns_r_nxdomain;
    }
    if (question->type == ns_t_a || question->type == ns_t_any) {
        uint32_t address =
            htonl(local_is_own_name(question->name) ? INADDR_LOOPBACK : stand_in_for(question->name));
        *record = (struct record){.type = ns_t_a, .size = sizeof address};
        memcpy(record->data, &address, sizeof address);
    }
    return ns_r_noerror;
}

static size_t write_record(const struct record *record, uint8_t *out)
{
    /* Its name is a pointer to the question's. */
    const uint8_t head[] = {
        NS_CMPRSFLGS,         NS_HFIXEDSZ, 0, (uint8_t)record->type, 0, ns_c_in, 0, 0, 0, TTL_SECONDS, 0,
        (uint8_t)record->size};
    memcpy(out, head, sizeof head);
    memcpy(out + sizeof head, record->data, record->size);
    return sizeof head + record->size;
}

size_t dns_answer(const uint8_t *query, size_t size, uint8_t reply[DNS_REPLY_MAX])
{
    struct question question;
    struct record record = {0};
    if (size < NS_HFIXEDSZ || query[2] & IS_REPLY)
        return 0;
    memset(reply, 0, NS_HFIXEDSZ);
    memcpy(reply, query, 2);
    reply[2] = IS_REPLY | AUTHORITATIVE | (query[2] & (OPCODE | RECURSION_DESIRED));
    if (query[2] & OPCODE || !read_question(query, size, &question)) {
        reply[3] = RECURSION_AVAILABLE | (query[2] & OPCODE ? ns_r_notimpl : ns_r_formerr);
        return NS_HFIXEDSZ;
    }
    reply[3] = RECURSION_AVAILABLE | look_up(&question, &record);
    reply[5] = 1;                /* questions */
    reply[7] = record.type != 0; /* answers */
    memcpy(reply + NS_HFIXEDSZ, query + NS_HFIXEDSZ, question.end - NS_HFIXEDSZ);
    return question.end + (record.type ? write_record(&record, reply + question.end) : 0);
}
