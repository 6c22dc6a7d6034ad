"""Programs for building, testing and measuring vkengine. They are not in the wheel."""
