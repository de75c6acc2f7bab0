"""DICOM structured reports of fetal biometry: template TID 5000 of PS3.16."""
