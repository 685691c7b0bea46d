#include "common/descriptor.h"

#include <sys/stat.h>

ino_t descriptor_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? status.st_ino : 0;
}
