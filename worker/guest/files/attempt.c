/* The table lies at the start of a file in memory, and the results follow it, each in a place of its own.
 * Locks on that file's bytes guard the table and each call. The kernel releases them when a helper dies. */
#include "worker/guest/files/attempt.h"

#include "worker/guest/files/readers.h"
#include "worker/guest/files/receipts.h"
#include "worker/guest/files/wire.h"

#include "paddock/base/id.h"
#include "paddock/base/json.h"
#include "paddock/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RESULT_SIZE_MAX (64 * KIB)
#define TABLE_LOCK 0

static int file = -1;
static struct receipts *receipts;
static char guest_id[ID_SIZE];

/* The helper's present call. */
static const char *call_id; /* NULL if it has no key */
static enum { UNCLAIMED, REFUSED, CLAIMED, CHANGED } progress;
static json_t *earlier_result;

int attempt_open(struct error *err)
{
    id_random(guest_id);
    file = memfd_create("receipts", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, sizeof *receipts) ||
        (receipts = mmap(NULL, sizeof *receipts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        return fail_errno(err, "make the table of receipts");
    readers_open(file);
    return file;
}

static int set_lock(off_t byte, short type)
{
    return (int)TEMP_FAILURE_RETRY(
        fcntl(file, F_SETLKW, &(struct flock){.l_type = type, .l_start = byte, .l_len = 1}));
}

static off_t call_lock(void)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%.15s", call_id);
    return TABLE_LOCK + 1 + strtoll(digits, NULL, 16);
}

static off_t result_place(const struct receipt *receipt)
{
    return (off_t)(sizeof *receipts + (receipt - receipts->places) * RESULT_SIZE_MAX);
}

static int unknown(struct error *err, const char *why)
{
    return fail(
        err, "outcome_unknown",
        "The first call with this Idempotency-Key may have taken effect: %s. Check, and use a new key if it "
        "did not.",
        why);
}

int attempt_enter(const json_t *request, struct error *err)
{
    const json_t *once = json_get(request, "once");
    call_id = json_text(once, "id");
    progress = UNCLAIMED;
    if (json_get(once, "guest") && !json_is(once, "guest", guest_id))
        return unknown(err, "the sandbox has been restarted since");
    return 0;
}

void attempt_begin(void)
{
    wire_begin_with(json_pack("{s:s}", "guest", guest_id));
}

static json_t *load_result(const struct receipt *receipt)
{
    AUTO_FREE char *text = xcalloc(RESULT_SIZE_MAX);
    ssize_t got = pread(file, text, RESULT_SIZE_MAX, result_place(receipt));
    return got < (ssize_t)receipt->result_size ? NULL : json_loadb(text, receipt->result_size, 0, NULL);
}

/* A result that cannot be kept leaves the receipt as that of a call which broke off. */
static void store_result(struct receipt *receipt, const json_t *result)
{
    AUTO_FREE char *text = json_print(result);
    size_t size = strlen(text);
    if (size <= RESULT_SIZE_MAX && pwrite(file, text, size, result_place(receipt)) == (ssize_t)size)
        receipt->result_size = size;
}

int attempt_claim(struct error *err)
{
    if (!call_id)
        return 0;
    progress = REFUSED;
    if (set_lock(call_lock(), F_WRLCK) || set_lock(TABLE_LOCK, F_WRLCK))
        return fail_errno(err, "lock the table of receipts");
    const struct receipt *receipt = receipts_find(receipts, call_id);
    if (receipt) {
        earlier_result = load_result(receipt);
        unknown(err, "it broke off halfway");
    } else if (receipts_add(receipts, call_id, wire_stamp(), err)) {
        progress = CLAIMED;
    }
    set_lock(TABLE_LOCK, F_UNLCK);
    return progress == CLAIMED ? 0 : -1;
}

int attempt_claim_bare(struct error *err)
{
    char unwanted[16 * KIB];
    ssize_t got = 1;
    if (!call_id)
        return 0;
    attempt_begin();
    while (got > 0)
        got = wire_receive(unwanted, sizeof unwanted, err);
    return got ? -1 : attempt_claim(err);
}

void attempt_note_change(void)
{
    if (progress == CLAIMED)
        progress = CHANGED;
}

json_t *attempt_leave(json_t *result, struct error *err)
{
    struct error refusal;
    /* A repeat can fail early just because the first attempt succeeded, as when that filled the disk. */
    if (call_id && !result && progress == UNCLAIMED && receipts_find(receipts, call_id) &&
        attempt_claim_bare(&refusal))
        *err = refusal;
    if (progress == REFUSED)
        set_lock(call_lock(), F_UNLCK);
    if (progress == UNCLAIMED || progress == REFUSED)
        return result ? result : TAKE(earlier_result);
    if (!result && progress == CHANGED) {
        fail(err, "outcome_unknown",
             "The call failed after it had changed something. Check what is there. %s", err->detail);
    } else if (!set_lock(TABLE_LOCK, F_WRLCK)) {
        struct receipt *receipt = receipts_find(receipts, call_id);
        if (receipt && result)
            store_result(receipt, result);
        else
            receipts_drop(receipt);
        set_lock(TABLE_LOCK, F_UNLCK);
    }
    set_lock(call_lock(), F_UNLCK);
    return result;
}
