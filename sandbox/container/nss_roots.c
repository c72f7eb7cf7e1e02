/* A PKCS #11 module that lists a few fixed objects, and does nothing else. NSS loads it as libnssckbi.so.
 *
 * nss_roots.py writes the objects into `root_objects` in a copy of the compiled file. The module is linked against no C
 * library, and takes the few functions that it needs from the browser's own, be that glibc or musl.
 * Names and layouts are those of PKCS #11, version 2.40.
 */
#include <stdlib.h>
#include <string.h>

typedef unsigned long CK_ULONG, CK_RV;
typedef struct { unsigned char major, minor; } CK_VERSION;
typedef struct { CK_ULONG type; void *value; CK_ULONG length; } CK_ATTRIBUTE;
typedef struct { CK_ULONG slot, state, flags, device_error; } CK_SESSION_INFO;
typedef struct { char description[64], manufacturer[32]; CK_ULONG flags; CK_VERSION hardware, firmware; } CK_SLOT_INFO;
typedef struct {
    CK_VERSION cryptoki; char manufacturer[32]; CK_ULONG flags; char description[32]; CK_VERSION library;
} CK_INFO;
typedef struct {
    char label[32], manufacturer[32], model[16], serial[16];
    CK_ULONG flags, counts[10]; CK_VERSION hardware, firmware; char time[16];
} CK_TOKEN_INFO;
typedef struct { CK_VERSION version; void *functions[68]; } CK_FUNCTION_LIST;

enum { CKR_OK = 0, CKR_HOST_MEMORY = 0x2, CKR_ATTRIBUTE_TYPE_INVALID = 0x12, CKR_FUNCTION_NOT_SUPPORTED = 0x54,
       CKR_BUFFER_TOO_SMALL = 0x150 };
enum { CKF_TOKEN_PRESENT = 0x1, CKF_WRITE_PROTECTED = 0x2, CKF_SERIAL_SESSION = 0x4, CKF_TOKEN_INITIALIZED = 0x400 };
#define CK_UNAVAILABLE_INFORMATION (~0UL)
#define SLOT 1

/* One attribute of one object. Objects are numbered from 1, and a row with the object 0 ends the table. */
struct row { CK_ULONG object, type, length; unsigned char value[1024]; };
/* It is exported, so that the compiler does not take the placeholder for its content. */
union { char placeholder[32]; struct row rows[32]; } root_objects = {"<the objects go here>"};

/* A session's handle is its address. `found` has a bit for each object that its search has yet to give. */
struct session { CK_ULONG found; };

static const struct row *attribute(CK_ULONG object, CK_ULONG type) {
    for (const struct row *row = root_objects.rows; row->object; row++)
        if (row->object == object && row->type == type) return row;
    return NULL;
}

static void pad(char *field, size_t size, const char *text) {
    memset(field, ' ', size);
    memcpy(field, text, strlen(text));
}
#define PAD(field, text) pad(field, sizeof field, text)

static CK_RV succeed(void) { return CKR_OK; }
static CK_RV unsupported(void) { return CKR_FUNCTION_NOT_SUPPORTED; }

static CK_RV get_info(CK_INFO *info) {
    *info = (CK_INFO){.cryptoki = {2, 40}, .library = {1, 0}};
    PAD(info->manufacturer, "");
    PAD(info->description, "Root certificates");
    return CKR_OK;
}

static CK_RV get_slot_list(unsigned char with_token, CK_ULONG *slots, CK_ULONG *count) {
    (void)with_token;
    CK_ULONG room = *count;
    *count = 1;
    if (slots && !room) return CKR_BUFFER_TOO_SMALL;
    if (slots) *slots = SLOT;
    return CKR_OK;
}

static CK_RV get_slot_info(CK_ULONG slot, CK_SLOT_INFO *info) {
    (void)slot;
    *info = (CK_SLOT_INFO){.flags = CKF_TOKEN_PRESENT};
    PAD(info->description, "Root certificates");
    PAD(info->manufacturer, "");
    return CKR_OK;
}

static CK_RV get_token_info(CK_ULONG slot, CK_TOKEN_INFO *info) {
    (void)slot;
    *info = (CK_TOKEN_INFO){.flags = CKF_WRITE_PROTECTED | CKF_TOKEN_INITIALIZED};
    PAD(info->label, "System Trust");
    PAD(info->manufacturer, "");
    PAD(info->model, "");
    PAD(info->serial, "1");
    PAD(info->time, "");
    return CKR_OK;
}

static CK_RV get_mechanism_list(CK_ULONG slot, CK_ULONG *mechanisms, CK_ULONG *count) {
    (void)slot, (void)mechanisms;
    *count = 0;
    return CKR_OK;
}

static CK_RV open_session(CK_ULONG slot, CK_ULONG flags, void *application, void *notify, struct session **session) {
    (void)slot, (void)flags, (void)application, (void)notify;
    *session = calloc(1, sizeof **session);
    return *session ? CKR_OK : CKR_HOST_MEMORY;
}

static CK_RV close_session(struct session *session) {
    free(session);
    return CKR_OK;
}

static CK_RV get_session_info(struct session *session, CK_SESSION_INFO *info) {
    (void)session;
    *info = (CK_SESSION_INFO){.slot = SLOT, .flags = CKF_SERIAL_SESSION};
    return CKR_OK;
}

static CK_RV get_attribute_value(struct session *session, CK_ULONG object, CK_ATTRIBUTE *wanted, CK_ULONG count) {
    (void)session;
    CK_RV result = CKR_OK;
    for (; count--; wanted++) {
        const struct row *row = attribute(object, wanted->type);
        if (!row || (wanted->value && wanted->length < row->length)) {
            result = row ? CKR_BUFFER_TOO_SMALL : CKR_ATTRIBUTE_TYPE_INVALID;
            wanted->length = CK_UNAVAILABLE_INFORMATION;
            continue;
        }
        if (wanted->value) memcpy(wanted->value, row->value, row->length);
        wanted->length = row->length;
    }
    return result;
}

static int matches(CK_ULONG object, const CK_ATTRIBUTE *wanted, CK_ULONG count) {
    for (; count--; wanted++) {
        const struct row *row = attribute(object, wanted->type);
        if (!row || row->length != wanted->length || memcmp(row->value, wanted->value, row->length)) return 0;
    }
    return 1;
}

static CK_RV find_objects_init(struct session *session, const CK_ATTRIBUTE *wanted, CK_ULONG count) {
    session->found = 0;
    for (const struct row *row = root_objects.rows; row->object; row++)
        if (matches(row->object, wanted, count)) session->found |= 1UL << row->object;
    return CKR_OK;
}

static CK_RV find_objects(struct session *session, CK_ULONG *objects, CK_ULONG room, CK_ULONG *count) {
    for (*count = 0; session->found && *count < room; session->found &= session->found - 1)
        objects[(*count)++] = __builtin_ctzl(session->found);
    return CKR_OK;
}

CK_RV C_GetFunctionList(const CK_FUNCTION_LIST **list);

static const CK_FUNCTION_LIST function_list = {{2, 40}, {
    [0 ... 1] = succeed, /* C_Initialize, C_Finalize */
    [2] = get_info,
    [3] = C_GetFunctionList,
    [4] = get_slot_list,
    [5] = get_slot_info,
    [6] = get_token_info,
    [7] = get_mechanism_list,
    [8 ... 11] = unsupported,
    [12] = open_session,
    [13] = close_session,
    [14] = succeed, /* C_CloseAllSessions */
    [15] = get_session_info,
    [16 ... 23] = unsupported,
    [24] = get_attribute_value,
    [25] = unsupported,
    [26] = find_objects_init,
    [27] = find_objects,
    [28] = succeed, /* C_FindObjectsFinal */
    [29 ... 67] = unsupported,
}};

CK_RV C_GetFunctionList(const CK_FUNCTION_LIST **list) {
    *list = &function_list;
    return CKR_OK;
}
