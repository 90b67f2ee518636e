#include "protocol/units.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "protocol/memory.h"

#define DIGITS "0123456789"
#define SIZE_PREFIXES "kmgtp"

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
    if (!*unit || !strcasecmp(unit, "b"))
        return 0;

    const char *prefix = strchr(SIZE_PREFIXES, tolower((unsigned char)*unit));
    if (!prefix)
        return -1;
    unit += tolower((unsigned char)unit[1]) == 'i' ? 2 : 1;
    if (*unit && strcasecmp(unit, "b") != 0)
        return -1;
    return 10 * (int)(strlen(SIZE_PREFIXES) - strlen(prefix) + 1);
}

static bool scale_whole(const char *digits, size_t count, int shift, uint64_t *bytes)
{
    uint64_t whole = 0;

    for (size_t i = 0; i < count; i++) {
        if (whole > INT64_MAX / 10)
            return false;
        whole = whole * 10 + (uint64_t)(digits[i] - '0');
    }
    *bytes = whole << shift;
    return whole <= (uint64_t)INT64_MAX >> shift;
}

/* Rounded down. Integers keep it exact, and free of the locale. */
static uint64_t scale_fraction(const char *digits, size_t count, int shift)
{
    uint64_t bytes = 0;

    while (count-- > 0)
        bytes = (bytes + ((uint64_t)(digits[count] - '0') << shift)) / 10;
    return bytes;
}

bool units_size_from_text(const char *text, uint64_t *bytes)
{
    size_t whole_count = strspn(text, DIGITS);
    const char *fraction = text + whole_count + (text[whole_count] == '.');
    size_t fraction_count = strspn(fraction, DIGITS);
    const char *unit = fraction + fraction_count;
    int shift = unit_shift(unit + (unit[0] == ' ' && unit[1]));
    uint64_t whole;

    if (whole_count + fraction_count == 0 || shift < 0)
        return false;
    if (!scale_whole(text, whole_count, shift, &whole))
        return false;

    uint64_t total = whole + scale_fraction(fraction, fraction_count, shift);
    bool fractional = strspn(fraction, "0") < fraction_count;

    /* Less than a byte must not become 0, which often means "unlimited". */
    if (fractional && (shift == 0 || total == 0))
        return false;
    *bytes = total;
    return true;
}

bool units_size_from_json(const json_t *value, uint64_t *bytes)
{
    if (json_is_string(value))
        return strlen(json_string_value(value)) == json_string_length(value) &&
               units_size_from_text(json_string_value(value), bytes);

    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0)
        return false;
    if (json_is_real(value) && (number >= 0x1p63 || number != (double)(uint64_t)number))
        return false;
    *bytes = json_is_real(value) ? (uint64_t)number : (uint64_t)json_integer_value(value);
    return true;
}

bool units_seconds_from_json(const json_t *value, double *seconds)
{
    double number = json_number_value(value);

    if (!json_is_number(value) || number < 0 || number > UNITS_MAX_SECONDS)
        return false;
    *seconds = number;
    return true;
}

json_t *units_time_to_json(double seconds)
{
    /* The format has four digits for the year. */
    const double last = 253402300799.0;
    double bounded = seconds > last ? last : seconds > 0 ? seconds : 0;
    int64_t milliseconds = (int64_t)(bounded * 1000 + 0.5);
    time_t whole = (time_t)(milliseconds / 1000);
    struct tm parts = {0};
    char date[sizeof("9999-12-31T23:59:59")];

    gmtime_r(&whole, &parts);
    strftime(date, sizeof(date), "%Y-%m-%dT%H:%M:%S", &parts);
    return xcheck(json_sprintf("%s.%03dZ", date, (int)(milliseconds % 1000)));
}

bool units_time_from_text(const char *text, double *seconds)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    double fraction = 0, unit = 1;

    if (rest && *rest == '.')
        for (rest++; *rest >= '0' && *rest <= '9'; rest++)
            fraction += (*rest - '0') * (unit /= 10);
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return false;

    long offset = parts.tm_gmtoff; /* which timegm() clears */
    *seconds = (double)(timegm(&parts) - offset) + fraction;
    return true;
}
