#include "daemon/methods/service.h"

const struct method ports_methods[] = {
    {0},
};
