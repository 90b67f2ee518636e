#include "daemon/methods/service.h"

const struct method tree_methods[] = {
    {0},
};
