"""The formats that come with ctsdk. They register through the hook, as a vendor's would."""
